"""The invariants that grading.proto states for `Assessment`, on generated network outputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from confabn.assessment import combine_assessments, photo_needs_review
from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.grading.metrics import ModelMetrics
from confabn.grading.scan.aggregation import assess_scan
from confabn.grading.scan.planning import SINGLE_VIEW
from confabn.grading.scan.scan_result import ScanResult
from confabn.grading.scan.view_results import split_outputs
from confabn.imaging.views import Layout, RelativeBox
from confabn.photo import Region
from tests.support.fuzzing import seeded

REGION = Region(0, 0, 900, 900)
CALIBRATION = Calibration(
    sufficient=True,
    plausible_from=0.2,
    review_from=0.1,
    max_novelty=2,
    min_brightness=0.1,
    max_brightness=0.9,
    min_sharpness=0.3,
    max_other_material=0.5,
)
CARD = ModelCard(
    distress_type="corrosion",
    levels=("good", "fair", "poor", "severe"),
    input_size=32,
    calibration=CALIBRATION,
)
GOOD, FAIR, SEVERE = np.eye(4)[[0, 1, 3]]
STEEL, CONCRETE = [1, 0.5, 0.8, 0.1], [1, 0.5, 0.8, 0.85]
CERTAIN_CONCRETE = [1, 0.5, 0.8, 0.99]
DEGRADED_REASONS = {"TOO_DARK", "TOO_BRIGHT", "BLURRED", "NO_COLOR"}


def build_scan(p_per, checks, seed=0):
    """Row 0 of `p_per` is the first view. Five rows add four tiles, and further rows are zooms."""
    p_per = np.float32(p_per)
    view_count, level_count = p_per.shape
    maps = np.random.default_rng(seed).random((view_count, 1 + level_count, 4, 4), np.float32)
    checks = np.broadcast_to(np.float32(checks), (view_count, np.shape(checks)[-1]))
    layout = Layout(2, 2, 4, 4) if view_count > 1 else SINGLE_VIEW
    boxes = [RelativeBox(), *layout.tiles, *(layout.get_zoom_box(x, 0.5) for x in (0.2, 0.8))]
    first, *extra_views = split_outputs(
        boxes[:view_count], Outputs(p_per, p_per, p_per.max(axis=1), maps, checks)
    )
    return ScanResult(layout, first, extra_views[:4], extra_views[4:])


def assess_views(*p_per, checks=STEEL, card=CARD, **flags):
    scan = build_scan(p_per, checks)._replace(**flags)
    return assess_scan(scan, REGION, card, "invariants", "0")


@st.composite
def generate_cards(draw):
    level_count = draw(st.integers(2, 5))
    calibration = CALIBRATION.model_copy(
        update={
            "sufficient": draw(st.booleans()),
            "plausible_from": draw(st.floats(0.02, 0.5)),
            "review_from": draw(st.floats(0.02, 0.5)),
            "max_plausible": draw(st.sampled_from([2, min(2, level_count - 1)])),
        }
    )
    scan = ScanConfig(
        seeks=draw(st.sampled_from(["worst", "any"])),
        review_above=draw(st.floats(0.3, 0.9)),
        raise_above=draw(st.floats(0.8, 1)),
    )
    levels = tuple("abcde"[:level_count])
    return CARD.model_copy(update={"levels": levels, "calibration": calibration, "scan": scan})


@st.composite
def generate_assessments(draw, card):
    seed, view_count = draw(st.integers(0, 2**32)), draw(st.sampled_from([1, 5, 7]))
    rng = np.random.default_rng(seed)
    p_per = rng.dirichlet(np.full(len(card.levels), 0.3), view_count)
    checks = (rng.random((view_count, 4)) * [2.5, 1, 1, 1])[:, : draw(st.integers(3, 4))]
    scan = build_scan(p_per, checks, seed)
    scan = scan._replace(is_hazy=rng.random() < 0.2, lacks_color=rng.random() < 0.2)
    return assess_scan(scan, REGION, card, "invariants", "0")


def check_invariants(assessment, photos=()):
    """`photos` holds the applicable assessments that `assessment` combines, if any."""
    levels, reasons = assessment.levels, assessment.review_reasons
    worst_index = len(levels) - 1
    plausible = [levels.index(level) for level in assessment.plausible_levels]
    findings = [levels.index(finding.level) for finding in assessment.findings]

    assert assessment.severity == np.argmax(assessment.perception_probabilities)
    assert assessment.severity in plausible
    assert plausible == list(range(plausible[0], plausible[-1] + 1))
    assert len(set(reasons)) == len(reasons)
    assert ("MAY_BE_MORE_SEVERE" in reasons) == (assessment.severity < plausible[-1] == worst_index)
    assert ("UNCERTAIN" in reasons) == (
        len(plausible) >= min(3, len(levels))
        or any("UNCERTAIN" in photo.review_reasons for photo in photos)
    )
    assert findings == sorted(findings, reverse=True)
    assert all(1 <= severity <= plausible[-1] for severity in findings)
    assert max(findings, default=0) >= assessment.severity
    assert bool(findings) == (plausible != [0])
    assert findings or assessment.extent == 0
    if assessment.not_applicable:
        assert "UNFAMILIAR" in reasons
        assert DEGRADED_REASONS.isdisjoint(reasons)


@seeded
@given(st.data(), generate_cards())
def test_assessment_holds_invariants(data, card):
    check_invariants(data.draw(generate_assessments(card)))


@seeded
@given(st.data(), generate_cards())
def test_combined_assessment_holds_invariants_and_keeps_every_flag(data, card):
    photos = data.draw(st.lists(generate_assessments(card), min_size=1, max_size=4))
    applicable = [photo for photo in photos if not photo.not_applicable] or photos
    combined = combine_assessments(photos)
    check_invariants(combined, applicable)
    assert combined.severity == max(photo.severity for photo in applicable)
    assert combined.not_applicable == all(photo.not_applicable for photo in photos)
    if combined.level != card.levels[-1]:
        assert combined.needs_review >= any(photo.needs_review for photo in photos)


@seeded
@given(generate_cards(), st.integers(0, 2**32))
def test_extra_view_above_threshold_disputes_or_decides_level(card, seed):
    p_per = np.random.default_rng(seed).dirichlet(np.full(len(card.levels), 0.3), 7)
    p_per[0] = np.eye(len(card.levels))[0]
    p_per[-1] = np.eye(len(card.levels))[-1]
    assessment = assess_views(*p_per, card=card)
    assert assessment.look or assessment.is_level_disputed


def test_level_without_more_severe_finding_is_not_disputed():
    assert not assess_views([0.6, 0.4, 0, 0]).is_level_disputed
    assert not assess_views([0, 0, 0.8, 0.2]).is_level_disputed
    assert not assess_views(*[FAIR] * 5).is_level_disputed


def test_combined_assessment_prefers_disputed_photo_of_same_level():
    disputed = assess_views(FAIR, FAIR, FAIR, FAIR, SEVERE)
    combined = combine_assessments([assess_views([0, 0.95, 0, 0.05]), disputed])
    assert combined.is_level_disputed
    assert combined.findings == disputed.findings


@pytest.mark.parametrize(
    ("checks", "lacks_color", "expected"),
    [
        (CONCRETE, False, True),
        (STEEL, False, False),
        (CONCRETE[:3], False, False),
        ([1, 0.05, 0.8, 0.9], False, False),
        ([1, 0.95, 0.8, 0.9], False, False),
        ([1, 0.5, 0.1, 0.9], False, False),
        (CONCRETE, True, False),
    ],
    ids=["concrete", "steel", "no classifier", "dark", "bright", "blurred", "grayscale"],
)
def test_not_applicable_needs_evidence_from_undegraded_photo(checks, lacks_color, expected):
    assessment = assess_views(SEVERE, checks=checks, lacks_color=lacks_color)
    assert assessment.not_applicable is expected
    assert ("NO_COLOR" in assessment.review_reasons) == lacks_color


def test_gray_concrete_is_not_applicable_when_certain():
    assessment = assess_views(GOOD, checks=CERTAIN_CONCRETE, lacks_color=True)
    assert (assessment.not_applicable, assessment.review_reasons) == (True, ("UNFAMILIAR",))


def test_not_applicable_depends_on_first_view_only():
    assert assess_views(*[GOOD] * 5, checks=[CONCRETE] + [STEEL] * 4).not_applicable
    assert not assess_views(*[GOOD] * 5, checks=[STEEL] + [CONCRETE] * 4).not_applicable


def test_not_applicable_photo_adds_only_unfamiliar_to_combined_assessment():
    concrete = assess_views([0, 0.3, 0.4, 0.3], checks=CONCRETE)
    combined = combine_assessments([concrete, assess_views(GOOD)])
    assert (combined.plausible_levels, combined.review_reasons) == (("good",), ("UNFAMILIAR",))


def test_not_applicable_needs_review_only_if_no_model_applies():
    concrete = assess_views(SEVERE, checks=CONCRETE)
    unflagged, flagged = assess_views(GOOD), assess_views(GOOD, lacks_color=True)
    assert photo_needs_review([concrete])
    assert photo_needs_review([concrete, concrete])
    assert photo_needs_review([concrete, flagged])
    assert photo_needs_review([unflagged, flagged])
    assert not photo_needs_review([concrete, unflagged])


def test_not_applicable_counts_in_no_drift_metric():
    ModelMetrics("invariants", CARD.levels).count_assessment(assess_views(SEVERE, checks=CONCRETE))
    samples = {
        sample.name: sample.value
        for metric in REGISTRY.collect()
        for sample in metric.samples
        if sample.labels.get("model") == "invariants" and sample.value
    }
    assert samples == {"confabn_photos_total": 1, "confabn_not_applicable_total": 1}
