"""Selects keyframes by the camera's motion, and registers them to each other."""
