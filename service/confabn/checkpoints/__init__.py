"""The checkpoint: its file, its card, its network's outputs, and the bundled models."""
