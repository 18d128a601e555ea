"""Reports of a run: an HTML review sheet for engineers, and a CSV summary for programs."""
