"""The parts of the Ray stage that need no cluster."""

from importlib.util import find_spec

import pytest

from confabn import ConfabnError, GradingError

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{"CPU": 1}], (1, 1, 0)),
        ([{"CPU": 2}], (1, 2, 0)),
        ([{"CPU": 12}], (2, 6, 0)),
        ([{"memory": 1}, {"CPU": 4}, {"CPU": 4}], (2, 4, 0)),
        ([{"CPU": 2}, *[{"CPU": 16}] * 10], (20, 8, 0)),
        ([{"CPU": 4}, {"CPU": 32, "GPU": 4}, {"CPU": 16, "GPU": 1}], (5, 8, 1)),
    ],
)
def test_actors_fill_the_cluster_without_sharing_cores(nodes, expected):
    from confabn.ray.sizing import plan_actors

    assert plan_actors(nodes) == expected


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_storage_lists_and_reads_photos(tmp_path, caplog, scheme):
    from confabn.ray.storage import PhotoStorage

    for name in ("a/pier 100%25.JPG", "b.png", "a/._b.png", ".trash/c.png", "notes/d.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    storage, root = PhotoStorage(None), f"{scheme}{tmp_path}"
    paths = storage.list_photos(f"{root}/")
    assert paths == [f"{root}/a/pier 100%25.JPG", f"{root}/b.png"]
    assert "1 .txt" in caplog.text
    assert list(map(storage.read_photo, paths)) == [b"a/pier 100%25.JPG", b"b.png"]
    assert storage.list_photos(paths[1]) == [paths[1]]
    with pytest.raises(GradingError, match="can't be opened"):
        storage.read_photo(f"{root}/missing.png")
    with pytest.raises(ConfabnError, match="no photos"):
        storage.list_photos(f"{root}/notes")
