"""Formatting of pydantic validation errors. The client must not import this module."""

import reprlib
from collections.abc import Callable

from pydantic import ValidationError

_MAX_LOCATION_DEPTH = 3  # Deeper components name the members of a union type.
_MAX_LOCATION_LENGTH = 100
_SCALAR_TYPES = (str, int, float)
_value_repr = reprlib.Repr(maxstring=200)


def format_validation_error(
    error: ValidationError,
    *,
    format_field: Callable[[str], str] = str,
    include_input: bool = True,
    max_error_count: int = 5,
) -> str:
    """Return a sentence per error, such as `port is 'x': Input should be a valid integer.`

    `format_field` maps a top-level field to the name that the user knows, such as a flag.
    Only scalar inputs are shown. The length is bounded, since the input may be untrusted.
    """
    sentences = []
    for details in error.errors(include_url=False)[:max_error_count]:
        sentence = details["msg"].removeprefix("Value error, ").removesuffix(".") + "."
        if details["loc"]:
            field, *path = (str(part)[:_MAX_LOCATION_LENGTH] for part in details["loc"])
            subject = ".".join([format_field(field), *path][:_MAX_LOCATION_DEPTH])
            if include_input and isinstance(details["input"], _SCALAR_TYPES):
                subject += f" is {_value_repr.repr(details['input'])}"
            sentence = f"{subject}: {sentence}"
        sentences.append(sentence)
    return " ".join(sentences)
