"""A private Ray cluster on this machine, which listens on loopback and contacts no other host."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from platformdirs import user_cache_dir


@contextmanager
def start_ray_cluster(cpu_count: int) -> Iterator[None]:
    import ray

    # A socket's path has at most 107 bytes, which pytest's directories exceed.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as directory:
        # Without this file Ray queries the clouds' metadata servers, even with statistics off.
        Path(directory, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "HOME": directory,
            "XDG_CACHE_HOME": user_cache_dir(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # It selects loopback on Linux too.
        }
        with (
            mock.patch.dict(os.environ, environment),
            mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            ray.init(
                "local",
                num_cpus=cpu_count,
                num_gpus=0,
                include_dashboard=False,
                object_store_memory=300_000_000,
                _temp_dir=directory,
            )
            try:
                assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
                ray.data.DataContext.get_current().enable_progress_bars = False
                yield
            finally:
                ray.shutdown()
