"""Batches are padded to fixed sizes, in reused buffers."""

import numpy as np
import torch

from confabn.engines.cuda.staging import BATCH_SIZES, StagingBuffers, get_padded_size


def test_batch_is_padded_to_next_fixed_size():
    assert [get_padded_size(count) for count in (1, 2, 3, 8, 9, 33, 64)] == [1, 2, 4, 8, 16, 48, 64]
    assert all(get_padded_size(count) < 2 * count for count in range(1, BATCH_SIZES[-1] + 1))


def test_outputs_exclude_padding_and_survive_next_batch():
    staging = StagingBuffers(2, [torch.zeros(1, 3)] * 5, pinned=False)
    views = [np.full((2, 2, 3), value, np.uint8) for value in (7, 8, 9)]
    assert staging.stage_views(views)[:, 0, 0, 0].tolist() == [7, 8, 9]
    staging.receive_outputs([torch.arange(12.0).view(4, 3)] * 5, 3)
    outputs = staging.get_outputs(3)
    assert staging.stage_views(views[2:]).shape == (1, 2, 2, 3)
    staging.receive_outputs([torch.zeros(1, 3)] * 5, 1)
    assert outputs.p_per.tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
