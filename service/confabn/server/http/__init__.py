"""The HTTP adapter: each endpoint parses a request, calls the grading core, and serializes."""
