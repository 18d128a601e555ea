from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from confabn.grading.haze import detect_haze
from tests.grading.test_invariants import CARD, CERTAIN_CONCRETE, CONCRETE, GOOD, assess_views
from tests.grading.test_scan import grade_image, make_red_model


def generate_view(haze_fraction):
    """Pale paint with one small rust spot, blended with gray airlight."""
    view = np.full((288, 288, 3), 200.0)
    view[100:130, 100:130] = (120, 55, 20)
    return (view + haze_fraction * (210 - view)).astype(np.uint8)


@pytest.mark.parametrize(("haze_fraction", "expected"), [(0, False), (0.3, True), (0.8, True)])
def test_raised_black_level_is_haze(haze_fraction, expected):
    model = make_red_model()
    model = replace(model, card=model.card.model_copy(update={"distress_type": "corrosion"}))
    assessment = grade_image(model, Image.fromarray(generate_view(haze_fraction)))
    assert ("TOO_BRIGHT" in assessment.review_reasons) is expected


def test_dead_pixels_do_not_hide_haze():
    view = generate_view(0.5)
    view[:6, :6] = 0
    assert detect_haze(view, CARD)


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.parametrize(("black_level", "expected"), [(63, False), (64, True)])
def test_black_level_is_that_of_the_darkest_channel(channel, black_level, expected):
    view = np.full((288, 288, 3), 200, np.uint8)
    view[:30, :30, channel] = black_level
    assert detect_haze(view, CARD) is expected


def test_pale_surface_is_not_haze_for_crack_model():
    assert not detect_haze(generate_view(0.5), CARD.model_copy(update={"distress_type": "crack"}))


def test_haze_flags_steel_and_leaves_concrete_not_applicable():
    assert assess_views(GOOD, is_hazy=True).review_reasons == ("TOO_BRIGHT",)
    ambiguous = assess_views(GOOD, checks=CONCRETE, is_hazy=True)
    assert not ambiguous.not_applicable
    assert "TOO_BRIGHT" in ambiguous.review_reasons
    concrete = assess_views(GOOD, checks=CERTAIN_CONCRETE, is_hazy=True)
    assert (concrete.not_applicable, concrete.review_reasons) == (True, ("UNFAMILIAR",))
