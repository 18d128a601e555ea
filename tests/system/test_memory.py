import os
import platform
import subprocess
import sys

import pytest

from confabn.photo import MIB

SEQUENTIAL_THREADS_SCRIPT = """
import sys, psutil
from concurrent.futures import ThreadPoolExecutor
from confabn.system.memory import tune_allocator

tune_allocator()
before = psutil.Process().memory_info().rss
threads = [ThreadPoolExecutor(1) for _ in range(12)]
for thread in threads:
    thread.submit(lambda: len(b"x" * int(sys.argv[1]))).result()
print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's allocator is tuned.")
def test_free_memory_is_retained_per_cpu_not_per_thread():
    size = 20 * MIB
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "2"}
    command = [sys.executable, "-c", SEQUENTIAL_THREADS_SCRIPT, str(size)]
    retained_bytes = int(subprocess.check_output(command, env=environment))
    assert 0.9 * size < retained_bytes < 2.5 * size
