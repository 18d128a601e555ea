import subprocess
import sys

from confabn.server.settings import Settings
from tests.support.server_process import find_free_port


def test_help_imports_no_heavy_module():
    command = [sys.executable, "-X", "importtime", "-m", "confabn", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in ("serve", "grade", "models", "train", "evaluate"))
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not {"torch", "numpy", "grpc", "PIL", "pydantic"} & imported


def test_every_setting_is_an_option(confabn):
    text = confabn("serve", "--help").stdout
    assert all(f"--{name.replace('_', '-')}" in text for name in Settings.model_fields)
    assert "--port or CONFABN_PORT" in confabn("serve", "--port", 70000, status=2).stderr


def test_unreachable_server_is_an_error(confabn):
    process = confabn("models", "--server", f"127.0.0.1:{find_free_port()}", status=2)
    assert "confabn serve" in process.stderr


def test_models_lists_bundled_or_served_models(confabn, server):
    assert "corrosion: good < fair < poor < severe" in confabn("models").stdout
    assert "engine" in confabn("models", "--server", server.address).stdout
