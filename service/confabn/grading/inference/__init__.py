"""Queues the views of all callers, and runs them on an engine in batches."""
