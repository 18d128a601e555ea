"""What the benchmarks share: load generation, photos, resource usage and charts."""
