import os
import random
from pathlib import Path

import pytest

from confabn.imaging.discovery import FileWalker, describe_skipped, discover_photos, scan_directory

PHOTOS = ["A/span-1/1.jpg", "A/span-2/2.jpg", "A/span-2/3.jpg", "B/4.jpg"]
BRIDGE_A = PHOTOS[:3]


@pytest.fixture
def survey_directory(tmp_path, monkeypatch):
    for name in [*PHOTOS, "A/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_non_system_files_are_listed_or_counted_by_extension(tmp_path):
    photos = ["a/1.JPG", "a/b/2.heic"]
    others = ["a/fly.MP4", "walk.mp4", "a/1.dng", "README"]
    for name in [*photos, *others, "a/._1.JPG", "a/Thumbs.db", ".git/x.jpg", "__MACOSX/y.mp4"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/b/loop").symlink_to(tmp_path)
    listing = scan_directory(tmp_path)
    assert listing.photos == [tmp_path / name for name in photos]
    assert describe_skipped(listing.skipped) == (
        "Skipped 4 files that are not of a photo format that confabn reads: "
        "2 .mp4, 1 without an extension, 1 .dng."
    )


@pytest.mark.parametrize(
    ("links", "inputs", "expected"),
    [
        ({"A/latest": "span-2"}, ["A"], BRIDGE_A),
        ({"A/latest": "span-2"}, ["A/latest", "A/span-1", "A/span-2"], BRIDGE_A),
        ({"A/latest": "span-2"}, ["A/latest", "A/span-2/3.jpg"], PHOTOS[1:3]),
        ({"A/latest": "span-2"}, ["A/latest/2.jpg", "A/span-2/3.jpg"], PHOTOS[1:3]),
        ({"A/latest": "span-2"}, ["A/latest"], ["A/latest/2.jpg", "A/latest/3.jpg"]),
        ({"A/0.jpg": "span-2/2.jpg"}, ["A/0.jpg", "A"], BRIDGE_A),
        ({"A/up": ".."}, ["A"], BRIDGE_A),
        ({"A/up": ".."}, ["A/span-1", "A/up"], PHOTOS),
        ({"A/other": "../B"}, ["A", "B"], PHOTOS),
        ({"A/z": "../B", "B/back": "../A", "B/up": ".."}, ["A"], [*BRIDGE_A, "A/z/4.jpg"]),
        ({"A/z": "../B", "A/latest": "z"}, ["A"], [*BRIDGE_A, "A/z/4.jpg"]),
        ({"A/z.jpg": "../B/4.jpg"}, ["A"], [*BRIDGE_A, "A/z.jpg"]),
        ({"A/loop": "loop", "A/z.jpg": "missing.jpg"}, ["A"], [*BRIDGE_A, "A/z.jpg"]),
        ({}, ["A/span-2", "A", "{cwd}/A", "B/../A", "{cwd}/A/span-1/1.jpg"], BRIDGE_A),
        ({}, ["A", "A/missing.jpg"], [*BRIDGE_A, "A/missing.jpg"]),
        ({}, ["B", "A"], ["B/4.jpg", *BRIDGE_A]),
    ],
)
def test_each_photo_is_listed_once_under_its_real_directory(
    survey_directory, links, inputs, expected
):
    for link, target in links.items():
        Path(link).symlink_to(target)
    discovery = discover_photos([Path(path.format(cwd=survey_directory)) for path in inputs])
    assert discovery.photos == list(map(Path, expected))
    assert discovery.skipped.total() <= 1


def test_skipped_links_and_duplicates_are_reported(survey_directory):
    for link, target in {"A/up": "..", "A/disk": "../unmounted", "A/latest": "span-2"}.items():
        Path(link).symlink_to(target)
    assert sorted(discover_photos([Path("A")]).warnings) == [
        "Already included, so counted only once: A/latest.",
        f"Skipped the link A/disk: {survey_directory / 'unmounted'} can't be opened.",
        f"Skipped the link A/up: it leads to its ancestor {survey_directory}.",
    ]


@pytest.mark.parametrize("seed", range(40))
def test_random_links_never_duplicate_lose_or_move_a_photo(survey_directory, seed):
    rng = random.Random(seed)
    directories = [Path(name) for name in (".", "A", "A/span-1", "A/span-2", "B")]
    targets = [*directories, *map(Path, PHOTOS)]
    real_inputs = rng.sample(targets, 2)
    for index in range(5):
        target = rng.choice(targets)
        targets.append(rng.choice(directories) / f"link-{index}{target.suffix}")
        targets[-1].symlink_to(target.absolute())
    inputs = rng.sample([*real_inputs, *rng.sample(targets, 2)], 4)

    photos = discover_photos(inputs).photos
    assert len({os.path.realpath(photo) for photo in photos}) == len(photos)
    for photo in map(Path, PHOTOS):
        if any(photo.is_relative_to(path) for path in real_inputs):
            assert photo in photos


def test_walk_yields_before_it_lists_the_rest(survey_directory):
    files = FileWalker([Path("A")]).walk()
    assert next(files).path == PHOTOS[0]
    Path("A/span-2/late.jpg").touch()
    assert [file.path for file in files] == [*BRIDGE_A[1:], "A/span-2/late.jpg"]


def test_large_directory_of_links_is_listed_in_parts(survey_directory, monkeypatch):
    monkeypatch.setattr("confabn.imaging.discovery._MAX_SORTED_ENTRIES", 2)
    monkeypatch.setattr("confabn.imaging.discovery._MAX_DEFERRED_FILE_LINKS", 0)
    for index, target in enumerate(["../B/4.jpg", "span-2/2.jpg", "../B/4.jpg"]):
        Path(f"A/{index}.jpg").symlink_to(target)
    photos = discover_photos([Path("A")]).photos
    assert photos[1:] == list(map(Path, BRIDGE_A))
    assert photos[0].resolve() == survey_directory / "B/4.jpg"
