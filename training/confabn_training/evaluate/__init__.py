"""Evaluates a model on labeled photos."""
