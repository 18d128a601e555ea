"""Grading on many cores: supervised worker and engine processes, joined by shared memory."""
