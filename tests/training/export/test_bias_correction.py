import numpy as np
import pytest
from scipy.special import expit

from confabn_training.export.bias_correction import fit_logit_offsets


@pytest.mark.parametrize("bias", [0, 1])
def test_offsets_cancel_the_bias(bias):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 2, 4000)
    labels = (rng.random(4000) < expit(log_odds)).astype(int)
    sound, cracked = fit_logit_offsets(np.stack([0 * log_odds, log_odds + bias], axis=1), labels)
    assert cracked - sound == pytest.approx(-bias, abs=0.1)
