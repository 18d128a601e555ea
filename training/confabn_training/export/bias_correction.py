"""Corrects the bias toward distress that crack augmentation gives a network.

Downscaling into a mosaic erases many hairline cracks but keeps their label, so the network
overpredicts cracks. Logit offsets fitted on real photos are added to its last layer's bias.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from confabn.array_types import Floats
from confabn_training.data.labels import Example
from confabn_training.data.splits import get_labels
from confabn_training.evaluate.metrics import Labels
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.loop import predict_logits


def correct_bias(
    network: ConfABN, val_examples: Sequence[Example], recipe: Recipe, context: DistributedContext
) -> None:
    paths = [example.path for example in val_examples]
    logits = predict_logits(network, paths, recipe, context).numpy()
    bias = network.get_parameter("perception.levels.bias")
    bias.data += torch.from_numpy(fit_logit_offsets(logits, get_labels(val_examples))).to(bias)


def fit_logit_offsets(logits: Floats, labels: Labels) -> Floats:
    """Return the MAP offsets to add to `logits`. The prior keeps them near 0 for few photos."""

    def compute_loss(parameters: Floats) -> float:
        gain, offsets = np.exp(parameters[0]), parameters[1:]
        log_p = log_softmax(gain * (logits + offsets), axis=1)
        return 2 * (parameters**2).sum() - log_p[np.arange(len(labels)), labels].sum()

    return minimize(compute_loss, np.zeros(1 + logits.shape[1])).x[1:]
