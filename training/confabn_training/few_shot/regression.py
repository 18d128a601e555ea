"""Ridge-penalized multinomial regression, with the result in the form of a linear layer."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_ITERATIONS = 60
_BIAS_PENALTY = 1e-4  # Keeps the bias finite for a class without samples.


class LinearFit(NamedTuple):
    weight: Tensor
    """K×D, on unstandardized features."""
    bias: Tensor
    """K."""

    def compute_logits(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)

    def compute_log_odds(self, features: Tensor) -> Tensor:
        """Of the second class against the first, from …×D features."""
        return features @ (self.weight[1] - self.weight[0]) + (self.bias[1] - self.bias[0])


def fit_regression(
    features: Tensor,
    labels: Tensor,
    weights: Tensor,
    class_count: int,
    penalty: float | Tensor,
    offsets: Tensor | None = None,
) -> LinearFit:
    """Minimize the weighted mean cross-entropy plus `penalty` × the squared standardized weights.

    `features` is samples × D, and `penalty` may have a value for each of the D. `offsets`, samples
    × K, are added to the logits, and the fit then corrects them without a bias of its own.
    """
    mean, std = features.mean(0), features.std(0, correction=0)
    std = std + 0.1 * std.median() + 1e-6  # A nearly constant feature must not get a large weight.
    standardized, weights = (features - mean) / std, weights / weights.sum()
    weight = torch.zeros(class_count, len(mean), requires_grad=True)
    bias = torch.zeros(class_count, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=_MAX_ITERATIONS,
        tolerance_change=1e-6,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = F.linear(standardized, weight) + (bias if offsets is None else offsets)
        loss = weights @ F.cross_entropy(logits, labels, reduction="none")
        loss = loss + (penalty * weight.square()).sum() + _BIAS_PENALTY * bias.square().sum()
        loss.backward()
        return loss.detach()

    optimizer.step(compute_loss)
    raw_weight = weight.detach() / std
    return LinearFit(raw_weight, bias.detach() - raw_weight @ mean)


def balance_classes(labels: Tensor, weights: Tensor, power: float) -> Tensor:
    """Divide `weights` by their class's total to `power`. At 1, all classes weigh the same."""
    return weights / labels.bincount(weights)[labels] ** power
