"""Inference engines for a checkpoint's network. Each depends on torch, NumPy and its runtime."""
