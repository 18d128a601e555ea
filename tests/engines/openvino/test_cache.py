"""The cache of compiled networks affects startup time only, never results."""

import os
import subprocess
import sys

import pytest

cache = pytest.importorskip("confabn.engines.openvino.cache")

ARGUMENTS = (b"checkpoint", 32, "f32", False)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def conversions(cache_directory, monkeypatch):
    results = []

    def fake_convert(*arguments):
        results.append(repr(arguments).encode())
        return results[-1]

    monkeypatch.setattr(cache, "convert_in_child", fake_convert)
    return results


@pytest.mark.slow
def test_second_start_gives_same_result_without_importing_torch(color_model, tmp_path):
    from tests.support.color_model import make_numbered_photo

    (tmp_path / "photo.png").write_bytes(make_numbered_photo(2))
    command = [sys.executable, "-X", "importtime", "-m", "confabn", "grade", tmp_path]
    command += ["--model", color_model, "--format", "jsonl"]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert first.stdout == second.stdout
    assert b" torch\n" not in second.stderr or b"engines.cuda" in second.stderr


def test_cache_key_includes_checkpoint_and_precision(conversions):
    others = [(b"another", 32, "f32", False), (b"checkpoint", 32, "bf16", False)]
    requests = [ARGUMENTS, *others, (b"checkpoint", 32, "f32", True)]
    assert [
        cache.load_compiled_network(*arguments) for arguments in requests * 2
    ] == conversions * 2


@pytest.mark.parametrize(
    "corrupt", [lambda _: b"", lambda data: data[:-9], lambda data: data.replace(b"f32", b"f16")]
)
def test_corrupt_entry_is_recompiled(conversions, cache_directory, corrupt):
    network = cache.load_compiled_network(*ARGUMENTS)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert [cache.load_compiled_network(*ARGUMENTS) for _ in range(2)] == [network] * 2
    assert len(conversions) == 2


def test_model_loads_when_cache_is_unwritable(conversions, cache_directory):
    cache_directory.touch()
    assert cache.load_compiled_network(*ARGUMENTS) == conversions[0]


def test_least_recently_used_entries_are_evicted(conversions, cache_directory):
    for index in range(cache.MAX_ENTRIES + 3):
        cache.load_compiled_network(*ARGUMENTS)
        cache.load_compiled_network(bytes(index), 32, "f32", False)
        for entry in cache_directory.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 1))
    assert len(list(cache_directory.iterdir())) == cache.MAX_ENTRIES
    assert conversions.count(conversions[0]) == 1
