"""Compiles a checkpoint's network for this CPU, and caches it on disk for the next start.

Converting takes seconds and needs torch, which a process that serves on the CPU never imports.
"""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from confabn.engines.child_process import convert_in_child
from confabn.engines.openvino.runtime import CPU_FEATURES, ov
from confabn.system.files import write_atomically

MAX_ENTRIES = 8
_CHECKSUM_BYTES = 4
_CONVERTER_PATH = Path(__file__).with_name("conversion.py")


def load_compiled_network(
    checkpoint: bytes, input_size: int, float_type: str, int8: bool
) -> bytes | memoryview:
    """Returns a blob for `ov.Core.import_model`. The cache may be missing, corrupt or read-only."""
    arguments = [str(input_size), float_type, "int8" if int8 else "float"]
    key = hashlib.sha256(checkpoint)
    key.update(
        repr([arguments, ov.__version__, CPU_FEATURES, _CONVERTER_PATH.read_bytes()]).encode()
    )
    path = user_cache_path("confabn") / f"{key.hexdigest()}.blob"
    with suppress(OSError):
        entry = memoryview(path.read_bytes())
        if entry[-_CHECKSUM_BYTES:] == _compute_checksum(stored := entry[:-_CHECKSUM_BYTES]):
            with suppress(OSError):
                path.touch()
            return stored
    network = convert_in_child("confabn.engines.openvino.converter", checkpoint, arguments)
    with suppress(OSError):
        _store_entry(network, path)
    return network


def _compute_checksum(network: bytes | memoryview) -> bytes:
    return zlib.crc32(network, 1).to_bytes(_CHECKSUM_BYTES)  # From 0, four zeros would be valid.


def _store_entry(network: bytes, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_atomically(path) as temp_path, temp_path.open("wb") as file:
        file.writelines([network, _compute_checksum(network)])
    entries = path.parent.glob("[0-9a-f]" * len(path.stem) + ".*")
    for stale_path in sorted(entries, key=os.path.getmtime)[:-MAX_ENTRIES]:
        stale_path.unlink()
