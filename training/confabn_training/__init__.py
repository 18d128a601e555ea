"""Trains, calibrates, evaluates and exports ConfABN models."""
