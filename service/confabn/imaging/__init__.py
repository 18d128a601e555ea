"""Decodes a photo's bytes to upright sRGB pixels, and renders the models' views."""
