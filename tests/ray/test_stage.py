"""The Ray Data stage, on a real local cluster."""

import os
import signal
from importlib.util import find_spec
from operator import itemgetter

import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image
from pyarrow.fs import FSSpecHandler, PyFileSystem

from confabn import ConfabnError
from confabn.results.parquet import build_schema
from tests.support.color_model import LEVELS, make_numbered_photo, write_color_model
from tests.support.ray_cluster import start_ray_cluster

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")]


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with start_ray_cluster(cpu_count=2):
        yield


def create_killing_filesystem(trigger_path, marker_path):
    """The first process to open `trigger_path` gets SIGKILL, in the middle of its batches."""
    from fsspec.implementations.local import LocalFileSystem

    class KillingHandler(FSSpecHandler):
        def open_input_file(self, path):
            if path == trigger_path and not marker_path.exists():
                marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().open_input_file(path)

    return PyFileSystem(KillingHandler(LocalFileSystem()))


def test_killed_actor_loses_and_repeats_no_photo(tmp_path, color_model):
    from confabn.ray import grade_dataset, write_grades

    paths = [str(tmp_path / f"{number:03}.png") for number in range(300)]
    for number in range(1, len(paths)):
        (tmp_path / f"{number:03}.png").write_bytes(make_numbered_photo(number))
    filesystem = create_killing_filesystem(paths[150], tmp_path / "killed")
    dataset = grade_dataset(paths, model=color_model, filesystem=filesystem)
    write_grades(dataset, tmp_path / "grades")

    assert (tmp_path / "killed").exists()
    (parquet_path,) = (tmp_path / "grades").iterdir()
    table = pq.read_table(parquet_path).sort_by("path")
    assert table.schema == build_schema()
    assert table["path"].to_pylist() == paths
    assert table["level"].to_pylist() == [None, *(LEVELS * 75)[1:]]
    assert table["error"][0]["reason"].as_py() == "PHOTO_UNREADABLE"


def test_rows_equal_those_of_the_command(confabn, tmp_path, color_model):
    import ray

    from confabn.ray import grade_dataset

    (directory := tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = "2020:05:06 07:08:09"
    position = b'drone-dji:GpsLatitude="43.5" drone-dji:GpsLongitude="141.25"'
    xmp = b"<rdf:RDF><rdf:Description %b/></rdf:RDF>" % position
    Image.new("RGB", (64, 48), (160, 24, 8)).save(directory / "dated.jpg", exif=exif, xmp=xmp)
    (directory / "pier.png").write_bytes(make_numbered_photo(3))
    (directory / "junk.png").write_bytes(b"junk")
    models = [color_model, write_color_model(tmp_path, "other")]
    options = ["--model", models[0], "--model", models[1], "--region", "0,0,40,40", "--no-scan"]
    confabn("grade", directory, *options, "--output", tmp_path / "expected.parquet", status=1)
    get_key = itemgetter("path", "model")
    expected = sorted(pq.read_table(tmp_path / "expected.parquet").to_pylist(), key=get_key)
    assert (expected[0]["taken"], expected[0]["latitude"]) == ("2020-05-06T07:08:09", 43.5)

    binary_files = ray.data.read_binary_files(str(directory), include_paths=True)
    for photos in (directory, binary_files):
        dataset = grade_dataset(photos, model=models, region=(0, 0, 40, 40), no_scan=True)
        dataset.write_parquet(tmp_path / "grades", mode=ray.data.SaveMode.OVERWRITE)
        assert sorted(pq.read_table(tmp_path / "grades").to_pylist(), key=get_key) == expected


def test_invalid_input_is_rejected_before_any_actor_starts(color_model):
    import ray

    from confabn.ray import grade_dataset

    with pytest.raises(ConfabnError, match=r"\['item'\], but needs `path`"):
        grade_dataset(ray.data.from_items(["a.jpg"]), model=color_model)
    with pytest.raises(ConfabnError, match="mm_per_pixel is -1"):
        grade_dataset(["a.jpg"], model=color_model, mm_per_pixel=-1)
