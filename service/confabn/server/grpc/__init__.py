"""The gRPC adapter: each handler parses a request, calls the grading core, and serializes."""
