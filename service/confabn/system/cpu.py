"""The number of CPUs available to this process."""

import joblib


def get_cpu_count() -> int:
    """Return the host's CPU count, capped by the affinity mask and the cgroup's CPU quota."""
    return joblib.cpu_count()
