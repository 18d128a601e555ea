"""A reader for each photo format, which estimates the cost of decoding from the header."""
