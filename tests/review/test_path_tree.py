from pathlib import Path

import pytest

from confabn.review.path_tree import PathTree


@pytest.mark.parametrize(
    ("inputs", "expected_name", "expected_directories"),
    [
        (["a"], "x/1.jpg", ["a/x", "a"]),
        (["."], "a/x/1.jpg", ["a/x", "a", "."]),
        (["a/x/1.jpg"], "1.jpg", ["a/x"]),
        (["a/x", "a/y"], "x/1.jpg", ["a/x", "a"]),
        (["a/x", "../other"], "here/a/x/1.jpg", ["a/x", "a", ".", ".."]),
        (["{cwd}/a", "a/y"], "x/1.jpg", ["{cwd}/a/x", "{cwd}/a"]),
    ],
)
def test_root_is_common_ancestor_and_directories_keep_input_spelling(
    tmp_path, monkeypatch, inputs, expected_name, expected_directories
):
    for directory in ("here/a/x", "here/a/y", "other"):
        (tmp_path / directory).mkdir(parents=True)
    monkeypatch.chdir(cwd := tmp_path / "here")
    tree = PathTree([Path(path.format(cwd=cwd)) for path in inputs])
    relative_name = tree.get_relative_name("a/x/1.jpg")
    assert str(relative_name) == expected_name
    assert [tree.format_directory(directory) for directory in relative_name.parents] == [
        Path(directory.format(cwd=cwd)) for directory in expected_directories
    ]
