"""Converts a batch's results to tensors, with a row for each photo."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from numpy.typing import NDArray

from confabn.assessment import Assessment, ReviewReason
from confabn.errors import GradingError
from confabn.grading.model import ModelInfo
from confabn.serialization import serialize_assessment
from confabn.server.open_inference.attention_maps import (
    MAX_TENSOR_CELLS,
    compute_common_shape,
    stack_maps,
)
from confabn.server.open_inference.tensors import Datatype, Tensor
from confabn.v1 import grading_pb2 as pb

_PER_LEVEL = 0
_PROTO_DATATYPES: dict[int, Datatype] = {
    FieldDescriptor.CPPTYPE_STRING: "BYTES",
    FieldDescriptor.CPPTYPE_FLOAT: "FP32",
    FieldDescriptor.CPPTYPE_DOUBLE: "FP32",
    FieldDescriptor.CPPTYPE_INT32: "INT32",
    FieldDescriptor.CPPTYPE_UINT32: "INT32",
    FieldDescriptor.CPPTYPE_BOOL: "BOOL",
}
_DECLARED_OUTPUTS: dict[str, tuple[Datatype, tuple[int, ...]]] = {
    "model": ("BYTES", ()),
    "model_version": ("BYTES", ()),
    "level": ("BYTES", ()),
    "levels": ("BYTES", (_PER_LEVEL,)),
    "perception_probabilities": ("FP32", (_PER_LEVEL,)),
    "attention_probabilities": ("FP32", (_PER_LEVEL,)),
    "confidence": ("FP32", ()),
    "plausible_levels": ("BYTES", (-1,)),
    "needs_review": ("BOOL", ()),
    "review_reasons": ("BYTES", (-1,)),
    "findings": ("BYTES", ()),
    "extent": ("FP32", ()),
    "look": ("INT32", (4,)),
    "attention_map": ("FP32", (-1, -1)),
    "overlay": ("BYTES", ()),
    "error": ("BYTES", ()),
}
OUTPUTS = _DECLARED_OUTPUTS | {
    field.name: (_PROTO_DATATYPES[field.cpp_type], ())
    for field in pb.Assessment.DESCRIPTOR.fields
    if field.name not in _DECLARED_OUTPUTS
}
"""Each output's datatype, and the shape of one photo's row. -1 is a size that varies.

The proto's remaining fields, which must be scalars, follow the declared outputs.
"""

_MISSING_VALUES = {"BYTES": "", "FP32": np.nan, "INT32": 0, "BOOL": False}
_MISSING_MAP = np.full((1, 1), np.nan, np.float32)
_ROW_BYTES = 1024
_NUMPY_DTYPES = {"FP32": np.dtype("<f4"), "INT32": np.dtype("<i4"), "BOOL": np.dtype(bool)}


def describe_outputs(model: ModelInfo) -> list[dict[str, Any]]:
    level_count = len(model.card.levels)
    return [
        {
            "name": name,
            "datatype": datatype,
            "shape": [-1, *(size or level_count for size in shape)],
        }
        for name, (datatype, shape) in OUTPUTS.items()
    ]


def estimate_output_bytes(
    names: Sequence[str], results: Sequence[Assessment | GradingError]
) -> int:
    assessments = [result for result in results if isinstance(result, Assessment)]
    byte_count = _ROW_BYTES * len(results) + sum(
        assessment.estimate_bytes() - assessment.attention_map.nbytes for assessment in assessments
    )
    if assessments and "attention_map" in names:
        height, width = compute_common_shape(
            [assessment.attention_map for assessment in assessments]
        )
        byte_count += 4 * min(len(results) * height * width, MAX_TENSOR_CELLS)
    return byte_count


def build_output_tensors(
    names: Sequence[str], model: ModelInfo, results: Sequence[Assessment | GradingError]
) -> list[Tensor]:
    rows = [
        _build_error_row(model, result) if isinstance(result, GradingError) else _build_row(result)
        for result in results
    ]
    return [
        Tensor(name, OUTPUTS[name][0], _stack_column(name, [row.get(name) for row in rows]))
        for name in names
    ]


def _build_row(assessment: Assessment) -> dict[str, Any]:
    fields = serialize_assessment(assessment)
    return fields | {
        "findings": json.dumps(fields["findings"]),
        "look": assessment.look or (0, 0, 0, 0),
    }


def _build_error_row(model: ModelInfo, error: GradingError) -> dict[str, Any]:
    """It has no level, NaN values and `needs_review`, so it can't be read as a sound photo."""
    nan_probabilities = (np.nan,) * len(model.card.levels)
    return {
        "model": model.name,
        "model_version": model.version,
        "levels": model.card.levels,
        "perception_probabilities": nan_probabilities,
        "attention_probabilities": nan_probabilities,
        "plausible_levels": (),
        "needs_review": True,
        "review_reasons": (ReviewReason.PHOTO_FAILED,),
        "findings": "[]",
        "look": (0, 0, 0, 0),
        "attention_map": _MISSING_MAP,
        "overlay": b"",
        "error": f"{error.reason}: {error.message}",
    }


def _stack_column(name: str, column: list[Any]) -> NDArray[Any]:
    datatype, row_shape = OUTPUTS[name]
    if name == "attention_map":
        return stack_maps(column)
    column = [_MISSING_VALUES[datatype] if value is None else value for value in column]
    if datatype != "BYTES":
        return np.array(column, _NUMPY_DTYPES[datatype])
    if not row_shape:
        return np.array(
            [value if name == "overlay" else value.encode() for value in column], object
        )
    width = max(1, *map(len, column))  # Some clients can't read a tensor without elements.
    padded = [[text.encode() for text in row] + [b""] * (width - len(row)) for row in column]
    return np.array(padded, object)
