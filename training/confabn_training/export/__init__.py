"""Exports a trained network as a calibrated checkpoint."""
