import sys

import psutil
import pytest

from confabn_training.data.dataset import create_loader


class ParentProbeDataset:
    def __getitem__(self, _):
        parent = psutil.Process().parent()
        return parent.pid, any("libtorch" in mapping.path for mapping in parent.memory_maps())


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, workers are not forked.")
def test_worker_is_forked_from_a_forkserver_with_torch_preloaded():
    (parent,), (has_torch,) = next(iter(create_loader(ParentProbeDataset(), [[0]] * 8)))
    assert has_torch
    assert parent != psutil.Process().pid
