import pytest

from confabn.processes.sizing import get_default_worker_count


@pytest.mark.parametrize(
    ("cpu_count", "gpu_count", "expected"),
    [(2, 0, 1), (8, 0, 1), (64, 0, 8), (2, 1, 1), (2, 2, 2), (16, 1, 15), (128, 2, 48)],
)
def test_default_worker_count_follows_cores_and_gpus(cpu_count, gpu_count, expected):
    assert get_default_worker_count(cpu_count, gpu_count) == expected
