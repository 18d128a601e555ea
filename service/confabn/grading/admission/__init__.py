"""Bounds the work and the memory that callers can take, so that none of them stops the rest."""
