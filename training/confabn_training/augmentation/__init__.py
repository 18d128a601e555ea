"""Augments labeled photos into the kinds of view that a scan of a large photo produces."""
