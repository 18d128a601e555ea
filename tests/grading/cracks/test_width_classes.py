from dataclasses import replace

import numpy as np
import pytest

from confabn.assessment import Assessment, Finding, ReviewReason, combine_assessments
from confabn.checkpoints.card import ModelCard
from confabn.grading.cracks.stage import needs_tracing
from confabn.grading.cracks.width_classes import grade_widths
from confabn.photo import Region, WidthLimits

LEVELS = ("sound", "cracked")
BOX = Finding(Region(0, 0, 9, 9), "cracked")
UNCERTAIN = (ReviewReason.WIDTH_UNCERTAIN,)


def grade(widths_px, mm_per_pixel, level="cracked", limits=(0.3, 1.3), is_complete=True):
    """A width of None is a crack that is too thin to measure."""
    findings = [
        BOX._replace(length_px=100, width_px=width, too_thin=not width) for width in widths_px
    ]
    assessment = Assessment(
        model="crack",
        model_version="0",
        level=level,
        levels=LEVELS,
        perception_probabilities=(0.1, 0.9),
        attention_probabilities=(0.1, 0.9),
        confidence=1,
        attention_map=np.zeros((1, 1), np.float32),
        plausible_levels=(level,),
        review_reasons=(),
        findings=tuple(findings) or (BOX,),
    )
    return grade_widths(assessment, mm_per_pixel, WidthLimits(*limits), is_complete=is_complete)


@pytest.mark.parametrize(
    ("widths_px", "mm_per_pixel", "expected_class", "expected_reasons"),
    [
        ([4], 0.05, "hairline", ()),
        ([5.5], 0.05, "moderate", UNCERTAIN),
        ([6.5], 0.05, "moderate", UNCERTAIN),
        ([8], 0.1, "moderate", ()),
        ([12.5], 0.1, "wide", UNCERTAIN),
        ([20], 0.1, "wide", ()),
        ([None], 0.05, "hairline", ()),
        ([None], 0.2, "moderate", UNCERTAIN),
        ([None], 1, "wide", UNCERTAIN),
        ([None, 10], 0.2, "wide", ()),
        ([], 0.1, None, UNCERTAIN),
    ],
)
def test_class_is_most_severe_in_error_interval(
    widths_px, mm_per_pixel, expected_class, expected_reasons
):
    assessment = grade(widths_px, mm_per_pixel)
    assert (assessment.width_class, assessment.review_reasons) == (expected_class, expected_reasons)


def test_millimeters_need_scale_and_measurable_width():
    assessment = grade([8, None], 0.1)
    assert [(finding.length_mm, finding.width_mm) for finding in assessment.findings] == [
        (10, 0.8),
        (10, None),
    ]
    assert assessment.max_width_mm == 0.8
    unscaled = grade([8], None)
    assert (unscaled.width_class, unscaled.findings[0].length_mm, unscaled.needs_review) == (
        None,
        None,
        False,
    )


def test_owner_limits_apply():
    assert grade([8], 0.1, limits=(0.1, 0.23)).width_class == "wide"


def test_untraced_distress_needs_review_unless_class_is_already_wide():
    assert grade([8], 0.1, is_complete=False).review_reasons == UNCERTAIN
    assert grade([20], 0.1, is_complete=False).review_reasons == ()


def test_sound_photo_has_no_class():
    assessment = grade([8], 0.1, level="sound")
    assert (assessment.width_class, assessment.findings[0].width_class) == (None, "moderate")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"not_applicable": True}, False),
        ({"level": "sound"}, False),
        ({"level": "sound", "attention_map": np.float32([[0.5]])}, True),
    ],
)
def test_only_found_or_suspected_crack_is_traced(changes, expected):
    card = ModelCard(distress_type="crack", levels=LEVELS, input_size=32)
    assert needs_tracing(replace(grade([], None), **changes), card) == expected


def test_combined_assessment_has_widest_crack():
    moderate = replace(grade([8], 0.1), perception_probabilities=(0, 1))
    unmeasured, wide = grade([None], 1), grade([20], 0.1)
    combined = combine_assessments([moderate, unmeasured])
    assert (combined.width_class, combined.max_width_mm) == ("wide", 0.8)
    assert combined.review_reasons == UNCERTAIN
    assert combine_assessments([moderate, unmeasured, wide]) == wide


@pytest.mark.parametrize(
    ("distress_type", "expected"),
    [
        ("Crack", True),
        ("deck-cracks", True),
        ("cracking_v2", True),
        ("crackle", False),
        ("rust", False),
    ],
)
def test_distress_type_selects_tracing(distress_type, expected):
    card = ModelCard(distress_type=distress_type, levels=LEVELS, input_size=32)
    assert card.is_crack_model == expected
