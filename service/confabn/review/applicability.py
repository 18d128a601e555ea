"""Which of a photo's assessments put it on the review list."""

from collections.abc import Sequence

from confabn.assessment import Assessment


def is_on_review_list(assessment: Assessment, photo_assessments: Sequence[Assessment]) -> bool:
    """`needs_review`, which for a `not_applicable` assessment counts only if no model applies."""
    if assessment.not_applicable:
        return all(other.not_applicable for other in photo_assessments)
    return assessment.needs_review
