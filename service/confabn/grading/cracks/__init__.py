"""Traces the cracks that a model found, measures them, and classifies them by width."""
