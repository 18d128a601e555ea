import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from confabn.checkpoints.card import Calibration, Parity
from confabn.checkpoints.outputs import Outputs
from confabn.grading.review_rules import (
    apply_review_rules,
    compute_plausibility,
    find_plausible_levels,
    find_review_reasons,
)
from tests.support.fuzzing import seeded

CALIBRATION = Calibration(
    sufficient=True,
    plausible_from=0.2,
    review_from=0.1,
    max_novelty=2,
    min_brightness=0.1,
    max_brightness=0.9,
    min_sharpness=0.3,
)
CONFIDENT, NORMAL_CHECKS = [0.9, 0.1, 0, 0], [1, 0.5, 0.8]


def format_reasons(p_per, checks, calibration=CALIBRATION):
    outputs = Outputs(np.array([p_per]), None, None, None, np.array([checks]))
    return " ".join(find_review_reasons(outputs, calibration)[0])


@seeded
@given(st.lists(st.floats(0.001, 1), min_size=2, max_size=8), st.floats(0, 1))
def test_plausible_levels_are_contiguous_and_include_the_grade(weights, threshold):
    p_per = np.array([weights]) / sum(weights)
    indices = np.flatnonzero(find_plausible_levels(p_per, Calibration(plausible_from=threshold))[0])
    assert list(indices) == list(range(indices[0], indices[-1] + 1))
    assert {p_per.argmax(), *np.flatnonzero(p_per[0] >= threshold)} <= set(indices)


def test_plausibility_fills_local_minima_and_is_one_at_the_grade():
    p_per = np.array([[0.2, 0.05, 0.5, 0.1, 0.15], [0.1, 0.2, 0, 0.1, 0.6]])
    expected = [[0.2, 0.2, 1, 0.15, 0.15], [0.1, 0.2, 0.2, 0.2, 1]]
    assert compute_plausibility(p_per).tolist() == expected


def test_batch_functions_agree_with_rules_for_one_photo():
    rng = np.random.default_rng(0)
    p_per, checks = rng.dirichlet(np.full(4, 0.3), 100), rng.random((100, 3))
    masks = find_plausible_levels(p_per, CALIBRATION)
    reasons = find_review_reasons(Outputs(p_per, None, None, None, checks), CALIBRATION)
    for index, mask in enumerate(masks):
        review = apply_review_rules(p_per[index].tolist(), checks[index].tolist(), CALIBRATION)
        assert list(review.plausible_levels) == np.flatnonzero(mask).tolist()
        assert review.reasons == reasons[index]


@pytest.mark.parametrize(
    ("p_per", "checks", "expected"),
    [
        (CONFIDENT, NORMAL_CHECKS, ""),
        ([0, 0, 0.4, 0.6], NORMAL_CHECKS, ""),
        ([0, 0, 0.85, 0.15], NORMAL_CHECKS, "MAY_BE_MORE_SEVERE"),
        ([0.5, 0.1, 0.4, 0], NORMAL_CHECKS, "UNCERTAIN"),
        (CONFIDENT, [3, 0.5, 0.8], "UNFAMILIAR"),
        (CONFIDENT, [1, 0.02, 0], "TOO_DARK"),
        (CONFIDENT, [1, 0.99, 0], "TOO_BRIGHT"),
        (CONFIDENT, [1, 0.5, 0.1], "BLURRED"),
    ],
)
def test_each_rule_gives_its_reason(p_per, checks, expected):
    assert format_reasons(p_per, checks) == expected


def test_uncalibrated_model_flags_confident_result():
    assert "UNCALIBRATED" in format_reasons([0, 0, 0, 1], NORMAL_CHECKS, Calibration())


@pytest.mark.parametrize(
    "failing_metric",
    [
        {"photo_count": 20},
        {"level_agreement": 0.975},
        {"probability_difference": 0.021},
        {"macro_f1_change": -0.011},
    ],
)
def test_int8_must_pass_every_parity_metric(failing_metric):
    parity = Parity(
        photo_count=300, level_agreement=0.98, probability_difference=0.02, macro_f1_change=0
    )
    assert parity.passed
    assert not parity.model_copy(update=failing_metric).passed
