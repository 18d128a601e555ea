"""ConfABN: its backbone, its two branches and the mechanism between them."""
