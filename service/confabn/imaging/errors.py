"""Errors for a photo file that can't be decoded. Each message includes a remedy."""

from confabn.errors import GradingError, Reason


def make_truncation_error() -> GradingError:
    return GradingError(
        Reason.PHOTO_TRUNCATED,
        "The photo is truncated, or part of its data is missing. Copy or send it again.",
    )


def make_corruption_error(cause: str) -> GradingError:
    return GradingError(
        Reason.PHOTO_UNREADABLE, f"The photo is corrupt: {cause}. Copy or send it again."
    )


def make_unsupported_error(description: str, remedy: str = "Export it as a JPEG.") -> GradingError:
    return GradingError(
        Reason.PHOTO_UNREADABLE, f"This is {description}, which can't be graded. {remedy}"
    )


def make_complexity_error(cause: str) -> GradingError:
    return GradingError(
        Reason.PHOTO_UNREADABLE,
        f"The photo would take too long to decode: {cause}. Save it again as a baseline JPEG.",
    )
