from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PixelFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PIXEL_FORMAT_UNSPECIFIED: _ClassVar[PixelFormat]
    PIXEL_FORMAT_RGB: _ClassVar[PixelFormat]
    PIXEL_FORMAT_BGR: _ClassVar[PixelFormat]
    PIXEL_FORMAT_GREY: _ClassVar[PixelFormat]
    PIXEL_FORMAT_RGBA: _ClassVar[PixelFormat]
    PIXEL_FORMAT_BGRA: _ClassVar[PixelFormat]
PIXEL_FORMAT_UNSPECIFIED: PixelFormat
PIXEL_FORMAT_RGB: PixelFormat
PIXEL_FORMAT_BGR: PixelFormat
PIXEL_FORMAT_GREY: PixelFormat
PIXEL_FORMAT_RGBA: PixelFormat
PIXEL_FORMAT_BGRA: PixelFormat

class GradeRequest(_message.Message):
    __slots__ = ("model", "photo", "options", "models")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    model: str
    photo: Photo
    options: Options
    models: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., photo: _Optional[_Union[Photo, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., models: _Optional[_Iterable[str]] = ...) -> None: ...

class GradeResponse(_message.Message):
    __slots__ = ("assessment", "photo_id", "assessments")
    ASSESSMENT_FIELD_NUMBER: _ClassVar[int]
    PHOTO_ID_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENTS_FIELD_NUMBER: _ClassVar[int]
    assessment: Assessment
    photo_id: str
    assessments: _containers.RepeatedCompositeFieldContainer[Assessment]
    def __init__(self, assessment: _Optional[_Union[Assessment, _Mapping]] = ..., photo_id: _Optional[str] = ..., assessments: _Optional[_Iterable[_Union[Assessment, _Mapping]]] = ...) -> None: ...

class GradeBatchRequest(_message.Message):
    __slots__ = ("model", "photos", "options", "combine", "models")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    COMBINE_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    model: str
    photos: _containers.RepeatedCompositeFieldContainer[Photo]
    options: Options
    combine: bool
    models: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., photos: _Optional[_Iterable[_Union[Photo, _Mapping]]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., combine: _Optional[bool] = ..., models: _Optional[_Iterable[str]] = ...) -> None: ...

class GradeBatchResponse(_message.Message):
    __slots__ = ("outcomes", "combined", "combined_by_model")
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    COMBINED_FIELD_NUMBER: _ClassVar[int]
    COMBINED_BY_MODEL_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcome]
    combined: Assessment
    combined_by_model: _containers.RepeatedCompositeFieldContainer[Assessment]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ..., combined: _Optional[_Union[Assessment, _Mapping]] = ..., combined_by_model: _Optional[_Iterable[_Union[Assessment, _Mapping]]] = ...) -> None: ...

class GradeStreamRequest(_message.Message):
    __slots__ = ("model", "photo", "options", "models")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    model: str
    photo: Photo
    options: Options
    models: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., photo: _Optional[_Union[Photo, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., models: _Optional[_Iterable[str]] = ...) -> None: ...

class GradeStreamResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: Outcome
    def __init__(self, outcome: _Optional[_Union[Outcome, _Mapping]] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "limits", "default_model")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_MODEL_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    limits: Limits
    default_model: str
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., default_model: _Optional[str] = ...) -> None: ...

class Photo(_message.Message):
    __slots__ = ("id", "encoded", "raw", "region", "mm_per_pixel")
    ID_FIELD_NUMBER: _ClassVar[int]
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    MM_PER_PIXEL_FIELD_NUMBER: _ClassVar[int]
    id: str
    encoded: bytes
    raw: RawFrame
    region: Region
    mm_per_pixel: float
    def __init__(self, id: _Optional[str] = ..., encoded: _Optional[bytes] = ..., raw: _Optional[_Union[RawFrame, _Mapping]] = ..., region: _Optional[_Union[Region, _Mapping]] = ..., mm_per_pixel: _Optional[float] = ...) -> None: ...

class RawFrame(_message.Message):
    __slots__ = ("width", "height", "pixel_format", "data", "stride")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    PIXEL_FORMAT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    pixel_format: PixelFormat
    data: bytes
    stride: int
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., pixel_format: _Optional[_Union[PixelFormat, str]] = ..., data: _Optional[bytes] = ..., stride: _Optional[int] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: int
    y: int
    width: int
    height: int
    def __init__(self, x: _Optional[int] = ..., y: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("overlay", "no_scan", "width_limits")
    OVERLAY_FIELD_NUMBER: _ClassVar[int]
    NO_SCAN_FIELD_NUMBER: _ClassVar[int]
    WIDTH_LIMITS_FIELD_NUMBER: _ClassVar[int]
    overlay: bool
    no_scan: bool
    width_limits: WidthLimits
    def __init__(self, overlay: _Optional[bool] = ..., no_scan: _Optional[bool] = ..., width_limits: _Optional[_Union[WidthLimits, _Mapping]] = ...) -> None: ...

class WidthLimits(_message.Message):
    __slots__ = ("moderate_mm", "wide_mm")
    MODERATE_MM_FIELD_NUMBER: _ClassVar[int]
    WIDE_MM_FIELD_NUMBER: _ClassVar[int]
    moderate_mm: float
    wide_mm: float
    def __init__(self, moderate_mm: _Optional[float] = ..., wide_mm: _Optional[float] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("photo_id", "assessment", "error", "assessments")
    PHOTO_ID_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENTS_FIELD_NUMBER: _ClassVar[int]
    photo_id: str
    assessment: Assessment
    error: Error
    assessments: _containers.RepeatedCompositeFieldContainer[Assessment]
    def __init__(self, photo_id: _Optional[str] = ..., assessment: _Optional[_Union[Assessment, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., assessments: _Optional[_Iterable[_Union[Assessment, _Mapping]]] = ...) -> None: ...

class Assessment(_message.Message):
    __slots__ = ("model", "model_version", "level", "levels", "perception_probabilities", "attention_probabilities", "confidence", "attention_map", "plausible_levels", "needs_review", "review_reasons", "overlay", "findings", "extent", "look", "not_applicable", "photo_width", "photo_height", "max_width_mm", "width_class")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    PERCEPTION_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_MAP_FIELD_NUMBER: _ClassVar[int]
    PLAUSIBLE_LEVELS_FIELD_NUMBER: _ClassVar[int]
    NEEDS_REVIEW_FIELD_NUMBER: _ClassVar[int]
    REVIEW_REASONS_FIELD_NUMBER: _ClassVar[int]
    OVERLAY_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    EXTENT_FIELD_NUMBER: _ClassVar[int]
    LOOK_FIELD_NUMBER: _ClassVar[int]
    NOT_APPLICABLE_FIELD_NUMBER: _ClassVar[int]
    PHOTO_WIDTH_FIELD_NUMBER: _ClassVar[int]
    PHOTO_HEIGHT_FIELD_NUMBER: _ClassVar[int]
    MAX_WIDTH_MM_FIELD_NUMBER: _ClassVar[int]
    WIDTH_CLASS_FIELD_NUMBER: _ClassVar[int]
    model: str
    model_version: str
    level: str
    levels: _containers.RepeatedScalarFieldContainer[str]
    perception_probabilities: _containers.RepeatedScalarFieldContainer[float]
    attention_probabilities: _containers.RepeatedScalarFieldContainer[float]
    confidence: float
    attention_map: AttentionMap
    plausible_levels: _containers.RepeatedScalarFieldContainer[str]
    needs_review: bool
    review_reasons: _containers.RepeatedScalarFieldContainer[str]
    overlay: bytes
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    extent: float
    look: Region
    not_applicable: bool
    photo_width: int
    photo_height: int
    max_width_mm: float
    width_class: str
    def __init__(self, model: _Optional[str] = ..., model_version: _Optional[str] = ..., level: _Optional[str] = ..., levels: _Optional[_Iterable[str]] = ..., perception_probabilities: _Optional[_Iterable[float]] = ..., attention_probabilities: _Optional[_Iterable[float]] = ..., confidence: _Optional[float] = ..., attention_map: _Optional[_Union[AttentionMap, _Mapping]] = ..., plausible_levels: _Optional[_Iterable[str]] = ..., needs_review: _Optional[bool] = ..., review_reasons: _Optional[_Iterable[str]] = ..., overlay: _Optional[bytes] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., extent: _Optional[float] = ..., look: _Optional[_Union[Region, _Mapping]] = ..., not_applicable: _Optional[bool] = ..., photo_width: _Optional[int] = ..., photo_height: _Optional[int] = ..., max_width_mm: _Optional[float] = ..., width_class: _Optional[str] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("region", "level", "score", "centerlines", "length_px", "width_px", "length_mm", "width_mm", "width_class", "too_thin")
    REGION_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CENTERLINES_FIELD_NUMBER: _ClassVar[int]
    LENGTH_PX_FIELD_NUMBER: _ClassVar[int]
    WIDTH_PX_FIELD_NUMBER: _ClassVar[int]
    LENGTH_MM_FIELD_NUMBER: _ClassVar[int]
    WIDTH_MM_FIELD_NUMBER: _ClassVar[int]
    WIDTH_CLASS_FIELD_NUMBER: _ClassVar[int]
    TOO_THIN_FIELD_NUMBER: _ClassVar[int]
    region: Region
    level: str
    score: float
    centerlines: _containers.RepeatedCompositeFieldContainer[Centerline]
    length_px: float
    width_px: float
    length_mm: float
    width_mm: float
    width_class: str
    too_thin: bool
    def __init__(self, region: _Optional[_Union[Region, _Mapping]] = ..., level: _Optional[str] = ..., score: _Optional[float] = ..., centerlines: _Optional[_Iterable[_Union[Centerline, _Mapping]]] = ..., length_px: _Optional[float] = ..., width_px: _Optional[float] = ..., length_mm: _Optional[float] = ..., width_mm: _Optional[float] = ..., width_class: _Optional[str] = ..., too_thin: _Optional[bool] = ...) -> None: ...

class Centerline(_message.Message):
    __slots__ = ("points",)
    POINTS_FIELD_NUMBER: _ClassVar[int]
    points: _containers.RepeatedCompositeFieldContainer[Point]
    def __init__(self, points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class AttentionMap(_message.Message):
    __slots__ = ("height", "width", "values")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "reason", "message", "request_id")
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    code: int
    reason: str
    message: str
    request_id: str
    def __init__(self, code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "engine", "card")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    CARD_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    engine: str
    card: ModelCard
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., engine: _Optional[str] = ..., card: _Optional[_Union[ModelCard, _Mapping]] = ...) -> None: ...

class ModelCard(_message.Message):
    __slots__ = ("format_version", "distress_type", "levels", "input_size", "data_credit", "backbone", "quality", "json")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    DISTRESS_TYPE_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    INPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    DATA_CREDIT_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    distress_type: str
    levels: _containers.RepeatedScalarFieldContainer[str]
    input_size: int
    data_credit: str
    backbone: str
    quality: Quality
    json: str
    def __init__(self, format_version: _Optional[int] = ..., distress_type: _Optional[str] = ..., levels: _Optional[_Iterable[str]] = ..., input_size: _Optional[int] = ..., data_credit: _Optional[str] = ..., backbone: _Optional[str] = ..., quality: _Optional[_Union[Quality, _Mapping]] = ..., json: _Optional[str] = ...) -> None: ...

class Quality(_message.Message):
    __slots__ = ("photo_count", "accuracy", "macro_f1", "severe_recall", "review_rate")
    PHOTO_COUNT_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_FIELD_NUMBER: _ClassVar[int]
    MACRO_F1_FIELD_NUMBER: _ClassVar[int]
    SEVERE_RECALL_FIELD_NUMBER: _ClassVar[int]
    REVIEW_RATE_FIELD_NUMBER: _ClassVar[int]
    photo_count: int
    accuracy: float
    macro_f1: float
    severe_recall: float
    review_rate: float
    def __init__(self, photo_count: _Optional[int] = ..., accuracy: _Optional[float] = ..., macro_f1: _Optional[float] = ..., severe_recall: _Optional[float] = ..., review_rate: _Optional[float] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_photo_bytes", "max_photo_pixels", "max_request_bytes", "max_batch_photos", "max_streams")
    MAX_PHOTO_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_PHOTO_PIXELS_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_BATCH_PHOTOS_FIELD_NUMBER: _ClassVar[int]
    MAX_STREAMS_FIELD_NUMBER: _ClassVar[int]
    max_photo_bytes: int
    max_photo_pixels: int
    max_request_bytes: int
    max_batch_photos: int
    max_streams: int
    def __init__(self, max_photo_bytes: _Optional[int] = ..., max_photo_pixels: _Optional[int] = ..., max_request_bytes: _Optional[int] = ..., max_batch_photos: _Optional[int] = ..., max_streams: _Optional[int] = ...) -> None: ...
