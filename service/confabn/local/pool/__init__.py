"""A pool of worker processes, with an engine process for each GPU."""
