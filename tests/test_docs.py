"""Runs the examples of the README and the docs verbatim, against a real server."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from confabn.server.settings import Settings
from tests.support.color_model import LEVELS, make_numbered_photo

ROOT = Path(__file__).parent.parent


def find_examples(language, substring="", page="api.md"):
    blocks = re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    )
    return [block for block in blocks if substring in block]


@pytest.fixture
def run_example(server, tmp_path):
    for name in ("girder.jpg", "bearing.jpg"):
        (tmp_path / name).write_bytes(make_numbered_photo(2, "JPEG", (1200, 900)))
    shutil.copytree(ROOT / "protos", tmp_path / "protos")

    def run_program(program, flag, example):
        code = example.replace("localhost:50051", server.address)
        return subprocess.check_output([program, flag, code], cwd=tmp_path, text=True, timeout=120)

    return run_program


@pytest.mark.parametrize(
    "example", find_examples("python", page="client.md"), ids=lambda example: str(len(example))
)
def test_python_example(run_example, example):
    assert "poor" in run_example(sys.executable, "-c", example)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["../README.md", "library.md"])
def test_library_example(run_example, page):
    (example,) = find_examples("python", page=page)
    assert run_example(sys.executable, "-c", example).split()[0] in LEVELS


def test_grpcurl_example(run_example, find_executable):
    find_executable("grpcurl")
    assert '"level": "poor"' in run_example("bash", "-c", *find_examples("sh", "grpcurl"))


def test_javascript_example_needs_only_the_proto(run_example, find_executable):
    if subprocess.call([find_executable("node"), "-e", "require('@grpc/proto-loader')"]):
        find_executable("@grpc/proto-loader on NODE_PATH")
    assert "poor" in run_example(find_executable("node"), "-e", *find_examples("js"))


def test_every_setting_is_documented():
    text = (ROOT / "docs/operating.md").read_text("utf-8")
    assert [
        name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in text
    ] == []


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_internal_links_resolve():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in list_anchors(target), (page.name, file, anchor)
