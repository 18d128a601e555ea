"""Decodes a photo, and prints the measured peak memory and the estimate, in bytes."""

import json
import re
import sys
from pathlib import Path

from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, Region


def read_status_bytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def decode_and_estimate(data, region=None, target_size=(64, 64)):
    decoder = PhotoDecoder(PhotoInput(data, region and Region(*region)))
    bound = decoder.estimate_memory(64, target_size)
    decoder.load(64, target_size).resize(*target_size)
    return bound


if __name__ == "__main__":
    small, large = (Path(sys.argv[1], name).read_bytes() for name in ("small", "large"))
    decode_and_estimate(small)  # This loads the format's libraries.
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
    before = read_status_bytes("VmRSS")
    bound = decode_and_estimate(large, *json.loads(sys.argv[2]))
    print(read_status_bytes("VmHWM") - before, bound)
