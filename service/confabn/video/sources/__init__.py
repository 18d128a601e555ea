"""Reads frames from video files and from cameras, and positions from subtitle files."""
