"""The same labels give the same examples and figures, in every tool's export of every format."""

from pathlib import Path

import numpy as np
import pytest

from confabn_training.data.preparation import prepare_data
from confabn_training.data.validation import read_mask
from confabn_training.evaluate.runner import evaluate_checkpoint
from confabn_training.recipes import RECIPES
from tests.support.color_model import write_color_model
from tests.training.data.annotations import exporters
from tests.training.data.annotations.exporters import BOXES, LEVELS, POLYGONS
from tests.training.data.annotations.helpers import read_examples

# An exporter, and the file that a user may name instead of its directory.
SPLIT_EXPORTS = {
    "cvat_coco": "annotations",
    "cvat_yolo": "data.yaml",
    "cvat_darknet": "obj.names",
    "cvat_voc": "Annotations",
    "roboflow_coco": "",
    "roboflow_yolo": "data.yaml",
    "roboflow_voc": "",
    "dacl10k": "annotations",
}
EXPORTS = SPLIT_EXPORTS | {
    "label_studio_coco": "result.json",
    "label_studio_yolo": "classes.txt",
    "label_studio_voc": "Annotations",
    "labelme": "json/wall.json",
    "labelme_embedded": "wall.json",
}
CASES = [
    *((name, "box") for name in EXPORTS),
    *((name, "polygon") for name in EXPORTS if name not in ("cvat_voc", "label_studio_voc")),
    ("cvat_coco", "compressed"),
    ("cvat_coco", "uncompressed"),
]


def write_export(root, name, kind):
    getattr(exporters, f"export_{name}")(root, BOXES if kind == "box" else POLYGONS, kind)
    return root


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The reference tables, by whether their masks are boxes."""
    return {
        kind == "box": write_export(tmp_path_factory.mktemp(kind), "table", kind) / "labels.csv"
        for kind in ("box", "polygon")
    }


def describe_examples(examples, has_splits):
    return [
        (
            Path(example.path).read_bytes(),
            example.level,
            has_splits and example.split,
            read_mask(example.mask).tobytes(),
        )
        for example in examples
    ]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_export_gives_the_examples_of_a_table_with_masks(tmp_path, tables, name, kind):
    root, has_splits = write_export(tmp_path, name, kind), name in SPLIT_EXPORTS
    expected = describe_examples(read_examples(tables[kind == "box"]), has_splits)
    for path in (root, root / EXPORTS[name]):
        examples = read_examples(path)
        assert describe_examples(examples, has_splits) == expected
        assert all(bool(example.split) == has_splits for example in examples)
        assert all(item.has_boxes == (kind == "box" and item.level > 0) for item in examples)


@pytest.mark.parametrize("name", ["cvat_coco", "roboflow_yolo", "dacl10k"])
def test_export_gives_the_training_samples_of_a_table(tmp_path, tables, name):
    root = write_export(tmp_path / "export", name, "polygon")
    expected, actual = (
        prepare_data(path, LEVELS, RECIPES["default"], tmp_path / "cache", adapting=True)
        for path in (tables[False], root)
    )
    assert actual.digest == expected.digest
    assert [sample.mask for sample in actual.train] == [sample.mask for sample in expected.train]


@pytest.mark.slow
def test_evaluate_gives_the_same_figures_in_every_format(tmp_path, tables):
    model = write_color_model(tmp_path / "models", levels=(*LEVELS, "severe"))

    def evaluate(path):
        return evaluate_checkpoint(model, path, "all", "fp32", None)

    expected = {is_box: evaluate(path) for is_box, path in tables.items()}
    assert np.isfinite(expected[False].attention_auroc)
    assert expected[False].centre_auroc != expected[True].centre_auroc
    cases = {"cvat_coco": "compressed", "roboflow_yolo": "polygon", "dacl10k": "polygon"}
    for name, kind in (cases | {"cvat_voc": "box"}).items():
        assert evaluate(write_export(tmp_path / name, name, kind)) == expected[kind == "box"]
