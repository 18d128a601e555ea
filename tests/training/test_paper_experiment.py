import json

import numpy as np
import pytest
from PIL import Image

from benchmarks import paper_experiment


@pytest.mark.slow
@pytest.mark.parametrize("network", ["EfficientNet-B5", "SENet-154"])
def test_baseline_network_trains_from_random_weights(network, tmp_path, capsys):
    rows, rng = ["path,level,split"], np.random.default_rng(0)
    for index, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 4):
        noise = rng.integers(0, 256, (64, 64, 3), np.uint8)
        Image.fromarray(noise).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,{'ab'[index % 2]},{split}")
    (table := tmp_path / "labels.csv").write_text("\n".join(rows))
    settings = {"epochs": 1, "input_size": 64, "pretrained": False, "only": [network]}
    paper_experiment.main(table, tmp_path / "out", "a,b", **settings)
    result = json.loads((tmp_path / f"out/{network}-0.json").read_text())
    assert (result["truth"], len(result["graded"])) == ([0, 1, 0, 1], 4)
    assert f"| {network} | 0." in capsys.readouterr().out
