"""Counts a request's fields before parsing it, as a 2-byte empty photo expands in memory."""

from typing import Any

from google.protobuf.message import DecodeError, Message

from confabn.errors import GradingError, Reason

EXTRA_FIELD_COUNT = 256
"""The allowance for model names, options, and fields that a newer client adds."""

_VARINT, _LENGTH_DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def parse_request[M: Message](
    message_type: type[M],
    data: bytes,
    max_fields: int = EXTRA_FIELD_COUNT,
    limit_error: GradingError | None = None,
    *,
    nested: bool = False,
) -> M:
    """Rejects a message with more than `max_fields` fields, with `limit_error` if given.

    Only top-level fields are counted, unless `nested` is true.
    """
    descriptor = message_type.DESCRIPTOR if nested else None
    try:
        if _subtract_field_count(memoryview(data), max_fields, descriptor) >= 0:
            return message_type.FromString(data)
    except (DecodeError, IndexError, KeyError):
        message = f"The request is not a {message_type.__name__}. Check the client's stubs."
    else:
        if limit_error:
            # Raising the original would form a cycle with this frame, and keep `data` in memory.
            raise limit_error.copy_without_traceback()
        message = f"The request has more than {max_fields:,} fields. Send a smaller one."
    raise GradingError(Reason.REQUEST_INVALID, message)


def _subtract_field_count(data: memoryview, remaining: int, descriptor: Any) -> int:
    """Returns `remaining` minus the field count, or a negative number once it is exceeded.

    Protobuf can't count fields without allocating them. With `descriptor`, nested fields count too.
    """
    offset = 0
    while offset < len(data) and (remaining := remaining - 1) >= 0:
        tag, offset = _read_varint(data, offset)
        if (wire_type := tag & 7) not in (_VARINT, _LENGTH_DELIMITED):
            offset += _FIXED_SIZES[wire_type]
            continue
        value, offset = _read_varint(data, offset)
        if wire_type == _LENGTH_DELIMITED:
            field = descriptor and descriptor.fields_by_number.get(tag >> 3)
            if field and field.message_type:
                remaining = _subtract_field_count(
                    data[offset : offset + value], remaining, field.message_type
                )
            elif field and field.is_packed:
                remaining -= value  # Each byte may be a separate element.
            offset += value
    return remaining


def _read_varint(data: memoryview, offset: int) -> tuple[int, int]:
    if (value := data[offset]) < 128:  # Nearly every tag, and most lengths.
        return value, offset + 1
    value = 0
    for shift in range(0, 70, 7):
        byte, offset = data[offset], offset + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, offset
    raise DecodeError
