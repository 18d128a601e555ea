"""Reads, validates, splits and loads a user's labeled photos."""
