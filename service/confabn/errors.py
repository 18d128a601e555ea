"""The expected errors, which are reported without a traceback."""

from enum import StrEnum


class ConfabnError(Exception):
    """An error that the user can correct. The message includes the remedy."""


class Reason(StrEnum):
    """Why a photo or a call failed. Programs may rely on these names."""

    PHOTO_EMPTY = "PHOTO_EMPTY"
    PHOTO_UNREADABLE = "PHOTO_UNREADABLE"
    PHOTO_TRUNCATED = "PHOTO_TRUNCATED"
    PHOTO_TOO_MANY_BYTES = "PHOTO_TOO_MANY_BYTES"
    PHOTO_TOO_MANY_PIXELS = "PHOTO_TOO_MANY_PIXELS"
    FRAME_INVALID = "FRAME_INVALID"
    REGION_INVALID = "REGION_INVALID"
    REQUEST_INVALID = "REQUEST_INVALID"
    TOO_MANY_PHOTOS = "TOO_MANY_PHOTOS"
    MODEL_NOT_NAMED = "MODEL_NOT_NAMED"
    MODEL_NOT_FOUND = "MODEL_NOT_FOUND"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    OVERLOADED = "OVERLOADED"
    TOO_MANY_STREAMS = "TOO_MANY_STREAMS"
    SHUTTING_DOWN = "SHUTTING_DOWN"
    ENGINE_FAILED = "ENGINE_FAILED"
    OUTPUT_NOT_FINITE = "OUTPUT_NOT_FINITE"
    INTERNAL = "INTERNAL"
    UNREACHABLE = "UNREACHABLE"  # This and the following reasons come from the client or `grade`.
    TIMED_OUT = "TIMED_OUT"
    PHOTO_STOPS_SERVER = "PHOTO_STOPS_SERVER"
    DROPPED = "DROPPED"
    VIDEO_BLURRED = "VIDEO_BLURRED"

    @classmethod
    def _missing_(cls, value: object) -> "Reason":
        return cls.INTERNAL  # A newer server's reason. The message still describes the error.


class GradingError(ConfabnError):
    """A photo or a call that failed, with a message that is safe to send to the caller."""

    def __init__(self, reason: Reason, message: str, request_id: str = "") -> None:
        super().__init__(reason, message, request_id)
        self.reason = reason
        self.message = message
        self.request_id = request_id
        """The request's ID in the server's logs and traces. It may be empty."""

    def __str__(self) -> str:
        return self.message

    def copy_without_traceback(self, request_id: str = "") -> "GradingError":
        """Return a copy to store. The original's traceback would keep the photo in memory."""
        return GradingError(self.reason, self.message, request_id or self.request_id)
