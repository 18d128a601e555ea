"""The two wheels: the full package, and its client alone."""

import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from PIL import Image

from confabn.client import Client
from tests.support.color_model import make_numbered_photo
from tests.support.server_process import ServerProcess
from tests.support.videos import make_surface, write_video

ROOT = Path(__file__).parents[2]

FROM_THE_WHEEL = """
import sys
sys.path.insert(0, "installed")
import confabn
assert "installed" in confabn.__file__
"""
SERVE = "import confabn.__main__; confabn.__main__.main()"
GRADE = """
import importlib, pkgutil
for module in pkgutil.walk_packages(confabn.__path__, "confabn."):
    if not module.name.startswith("confabn.video."):
        importlib.import_module(module.name)
with confabn.client.Client(sys.argv[1]) as client:
    print(client.grade("photo.png").level)
"""
GRADE_VIDEO = """
sys.OpenCV_REPLACE_SYS_PATH_0 = True  # Its loader otherwise finds the symlink again.
from confabn.video import grade_frames, grade_video
with confabn.Client(sys.argv[1]) as client:
    for outcome in [*grade_video(client, "video.mp4"), *grade_frames(client, ["photo.png"] * 2)]:
        print(outcome.assessment.level)
"""


def install_wheel(project, directory):
    """Builds the wheel, extracts it into `directory`/installed, and returns its file names."""
    build = ["hatchling", "build", "--target", "wheel", "--directory", directory]
    subprocess.run([sys.executable, "-m", *build], cwd=project, check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "installed")
        return set(wheel.namelist())


def link_installed(requirements, directory):
    """Symlinks the installed `requirements` and their dependencies into `directory`."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate():
            package = distribution(requirement.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (directory / name).exists():
                    (directory / name).symlink_to(package.locate_file(name))
            link_installed(package.requires or [], directory)


def read_project_table(directory):
    return tomllib.loads((directory / "pyproject.toml").read_text())["project"]


@pytest.mark.slow
def test_wheel_has_data_files_and_serves_outside_checkout(tmp_path):
    files = install_wheel(ROOT, tmp_path)
    assert {"confabn/review/page/script/main.js", "confabn_training/commands.py"} < files
    assert any(name.endswith("licenses/NOTICE") for name in files)
    command = [sys.executable, "-c", FROM_THE_WHEEL + SERVE, "serve"]
    with ServerProcess(command, cwd=tmp_path) as server, Client(server.address) as client:
        assert client.grade(make_numbered_photo(0)).model == "corrosion"


def test_client_wheel_grades_with_declared_dependencies_only(tmp_path, server):
    files = install_wheel(ROOT / "deploy/client", tmp_path)
    assert not any(name.endswith(("entry_points.txt", "__main__.py", ".pyc")) for name in files)
    link_installed(
        read_project_table(ROOT / "deploy/client")["dependencies"], tmp_path / "installed"
    )
    (tmp_path / "photo.png").write_bytes(make_numbered_photo(2))
    command = [sys.executable, "-I", "-S", "-c", FROM_THE_WHEEL + GRADE, server.address]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "poor\n"


@pytest.mark.slow
def test_client_wheel_grades_video_with_its_extra_only(tmp_path, server):
    install_wheel(ROOT / "deploy/client", tmp_path)
    project = read_project_table(ROOT / "deploy/client")
    requirements = project["dependencies"] + project["optional-dependencies"]["video"]
    link_installed(requirements, tmp_path / "installed")
    surface = make_surface(160, 120)
    Image.fromarray(surface).save(tmp_path / "photo.png")
    write_video(tmp_path / "video.mp4", [surface] * 2)
    command = [sys.executable, "-I", "-S", "-c", FROM_THE_WHEEL + GRADE_VIDEO, server.address]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "poor\npoor\n"


def test_packages_agree_on_version_and_stub_requirements():
    full, client = read_project_table(ROOT), read_project_table(ROOT / "deploy/client")
    assert full["version"] == client["version"]
    stubs = {line for line in client["dependencies"] if not line.startswith("numpy")}
    assert stubs < set(full["dependencies"])
