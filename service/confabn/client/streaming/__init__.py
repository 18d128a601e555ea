"""What `grade_stream` needs: ordering, retries, load balancing, and dropping stale frames."""
