"""Adapts an existing model to a user's photos, with the smallest change that they support."""
