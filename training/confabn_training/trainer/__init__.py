"""The training loop, with its losses and distributed setup."""
