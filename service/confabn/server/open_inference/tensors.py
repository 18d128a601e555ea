"""The protocol's tensors, and their raw form."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from confabn.errors import GradingError, Reason
from confabn.grading.admission.limits import Limits
from confabn.grading.request_context import make_batch_size_error

Datatype = Literal["BYTES", "FP32", "INT32", "BOOL"]
INPUT_NAME = "photo"


class Tensor(NamedTuple):
    name: str
    datatype: Datatype
    values: NDArray[Any]
    """For BYTES, an object array of `bytes`."""

    @property
    def description(self) -> dict[str, Any]:
        return {"name": self.name, "datatype": self.datatype, "shape": self.values.shape}

    def to_bytes(self) -> bytes:
        if self.datatype != "BYTES":
            return self.values.tobytes()
        return b"".join([len(value).to_bytes(4, "little") + value for value in self.values.flat])


class InputTensor(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def datatype(self) -> str: ...
    @property
    def shape(self) -> Sequence[int]: ...


def validate_inputs(inputs: Sequence[InputTensor], limits: Limits) -> int:
    """Returns the photo count. Triton's tools add a dimension, so [N, 1] is accepted as [N]."""
    if (signature := [(tensor.name, tensor.datatype) for tensor in inputs]) != [
        (INPUT_NAME, "BYTES")
    ]:
        raise make_request_error(
            f"The inputs are {signature!s:.128}. Send one input, named '{INPUT_NAME}', of BYTES "
            "with a photo file in each element."
        )
    shape = inputs[0].shape
    if len(shape) > 2 or min(shape, default=0) < 1:
        raise make_request_error(
            f"'{INPUT_NAME}' has shape {shape[:4]!s:.128}, expected [N] for N >= 1 photos."
        )
    if math.prod(shape) > limits.max_batch_photos:
        raise make_batch_size_error(limits)
    return math.prod(shape)


def split_raw_tensor(raw: bytes, count: int, offset: int = 0) -> Iterator[bytes]:
    """Returns the `count` length-prefixed elements of the BYTES tensor in `raw[offset:]`."""
    elements = []
    for _ in range(count):
        start = offset + 4
        offset = start + int.from_bytes(raw[offset:start], "little")
        elements.append(raw[start:offset])
    if offset != len(raw):
        raise make_request_error(
            f"The input's bytes don't match its shape of {count:,} photos. Prefix each photo with "
            "its size, as four little-endian bytes."
        )
    return iter(elements)


def check_element_count(elements: Sequence[object], count: int) -> None:
    if len(elements) != count:
        raise make_request_error(
            f"The input has {len(elements):,} elements, expected {count:,} from its shape."
        )


def make_request_error(message: str) -> GradingError:
    return GradingError(Reason.REQUEST_INVALID, message)
