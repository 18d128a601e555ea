"""Parses the crack parameters of a query string or an inference request. None means absent."""

from contextlib import suppress
from typing import Any

from confabn.photo import WidthLimits, check_scale, parse_width_limits


def parse_scale_parameter(value: Any) -> float | None:
    """`value` is a number, or its text."""
    if value is None:
        return None
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    check_scale(value)
    return float(value)


def parse_limits_parameter(value: Any) -> WidthLimits | None:
    """`value` is two numbers, or text such as "0.3,1.3"."""
    if value is None:
        return None
    if isinstance(value, str):
        value = value.split(",", 2)
    return parse_width_limits(value)
