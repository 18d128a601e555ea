"""Fits the mapping from a frozen model's levels to a user's."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from confabn.array_types import Floats
from confabn_training.evaluate.metrics import Labels
from confabn_training.export.calibration import compute_logits
from confabn_training.export.serving_module import LevelMapper


class RefitConfig(NamedTuple):
    """The capacity of a refit. The standard deviations are those of its priors, in logits."""

    description: str
    offset_std: float
    feature_std: float
    splits_levels: bool
    """Whether one old level may map to several new levels."""


REFIT_CONFIGS = (
    RefitConfig("its levels matched to yours", 0, 0, splits_levels=False),
    RefitConfig("its last layer adjusted", 0.3, 1.5, splits_levels=False),
    RefitConfig("its last layer fitted anew", 1, 6, splits_levels=True),
)
"""In order of increasing capacity."""

_GAIN_STD = 0.3
_LABEL_NOISE = 0.03  # The fraction of random labels, so that a single error rules out no match.
_MIN_MIXING_WEIGHT = 0.001  # Keeps every level's probability above 0.
_PRIOR_PHOTO_COUNT = 4  # The weight of the match in `split_levels`, in photos per old level.


def match_levels(p_per: Floats, labels: Labels, level_count: int) -> Floats:
    """Return the N×K mixing matrix from old to new levels: the posterior mean over matches.

    A match is monotonic: it shifts and stretches the scale, then rounds. There are so few that
    40 photos identify one, even for a level that none of those photos has.
    """
    shifts = np.linspace(-1.4, 1.4, 15)
    low, high = (end.ravel() for end in np.meshgrid(shifts, shifts))
    positions = np.linspace(low, level_count - 1 + high, p_per.shape[1], axis=1)
    matches = np.eye(level_count)[positions.round().clip(0, level_count - 1).astype(int)]
    log_prior = -(low**2 + high**2 + (high - low) ** 2) / 2
    log_prior -= 3 * (1 - matches[:, -1, -1])  # It takes strong evidence to drop the worst level.
    likelihoods = np.einsum("pn,mnp->mp", p_per, matches[:, :, labels])
    log_likelihood = np.log(likelihoods + _LABEL_NOISE / level_count).sum(axis=1)
    posterior = softmax(log_prior + log_likelihood)
    mixing = np.einsum("m,mnk->nk", posterior, matches) + _MIN_MIXING_WEIGHT
    return mixing / mixing.sum(axis=1, keepdims=True)


def split_levels(mixing: Floats, p_per: Floats, labels: Labels) -> Floats:
    """Refine `mixing` by expectation-maximization, so that an old level can split."""
    one_hot = np.eye(mixing.shape[1])[labels]
    prior_counts = _PRIOR_PHOTO_COUNT * (mixing + _LABEL_NOISE)
    for _ in range(20):
        counts = prior_counts + mixing * (p_per.T @ (one_hot / (p_per @ mixing)))
        mixing = counts / counts.sum(axis=1, keepdims=True)
    return mixing


def fit_mapper(
    p: Floats, features: Floats, labels: Labels, mixing: Floats, config: RefitConfig
) -> LevelMapper:
    """Fit an L2-regularized logistic regression on `features`, offset by the mixed logits.

    scikit-learn's does not support such an offset, which carries nearly all the information.
    """
    features = features.astype(float) if config.feature_std else features[:, :0]
    mean, variance = features.mean(axis=0), features.var(axis=0)
    # Each parameter is in units of its prior's std. The floor protects low-variance features.
    feature_scales = config.feature_std / np.sqrt(
        len(mean) * variance + 0.1 * variance.sum() + 1e-9
    )
    inputs = np.c_[np.full(len(labels), config.offset_std), (features - mean) * feature_scales]
    mixed, one_hot = np.log(p @ mixing), np.eye(mixing.shape[1])[labels]

    def unpack_parameters(parameters: Floats) -> tuple[float, Floats]:
        return np.exp(_GAIN_STD * parameters[0]), parameters[1:].reshape(-1, mixing.shape[1])

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        gain, weights = unpack_parameters(parameters)
        log_p = log_softmax(gain * mixed + inputs @ weights, axis=1)
        errors = np.exp(log_p) - one_hot
        gradient = np.r_[_GAIN_STD * gain * (errors * mixed).sum(), (inputs.T @ errors).ravel()]
        return parameters @ parameters / 2 - (log_p * one_hot).sum(), gradient + parameters

    initial = np.zeros(1 + inputs.shape[1] * mixing.shape[1])
    result = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", tol=1e-4)
    gain, weights = unpack_parameters(result.x)
    feature_weights = feature_scales[:, None] * weights[1:]
    offset = config.offset_std * weights[0] - mean @ feature_weights
    return LevelMapper(*map(torch.tensor, (mixing, gain, offset, feature_weights)))


def apply_mapper(mapper: LevelMapper, p: Floats, features: Floats) -> Floats:
    logits = torch.tensor(compute_logits(p)).float()
    return mapper(logits, torch.tensor(features)).softmax(1).numpy()
