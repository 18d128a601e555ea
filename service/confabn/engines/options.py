"""The user-selectable engine options."""

from typing import Literal

EngineChoice = Literal["auto", "cuda", "openvino", "reference"]
Precision = Literal["auto", "half", "fp32"]
"""`auto` is the fastest that the card allows, `half` excludes int8, and `fp32` forces fp32."""
