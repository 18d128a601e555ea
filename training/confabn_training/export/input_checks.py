"""Input checks that run inside the checkpoint: novelty, material, brightness and sharpness."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MAX_COMPONENT_COUNT = 96
_MIN_STD = 0.02  # Below this, int8 quantization noise would score as novelty.


class Novelty(nn.Module):
    """The Mahalanobis distance of a photo's features from the training photos'.

    It keeps the principal components, and one variance for the rest. It stores no photo's features.
    """

    centre: Tensor
    directions: Tensor
    spreads: Tensor
    rest: Tensor

    def __init__(self, features: Tensor) -> None:
        """`features` is photos × D."""
        super().__init__()
        features = F.layer_norm(features.float(), features.shape[1:])
        mean = features.mean(0)
        _, singular_values, directions = torch.linalg.svd(features - mean, full_matrices=False)
        variances = singular_values**2 / len(features)
        component_count = max(1, min(_MAX_COMPONENT_COUNT, min(features.shape) // 4))
        residual_variance = (
            variances[component_count:].sum() / (features.shape[1] - component_count)
        ).clamp(min=_MIN_STD**2)
        self.register_buffer("centre", mean)
        self.register_buffer("directions", directions[:component_count].clone())
        self.register_buffer("spreads", (variances[:component_count] + residual_variance).sqrt())
        self.register_buffer("rest", residual_variance.sqrt())

    def forward(self, features: Tensor) -> Tensor:
        offset = F.layer_norm(features.float(), self.centre.shape) - self.centre.float()
        projection = offset @ self.directions.float().T
        residual = (offset - projection @ self.directions.float()) / self.rest.float()
        scaled = torch.cat([projection / self.spreads.float(), residual], 1)
        return scaled.square().mean(1).sqrt()


class MaterialHead(nn.Module):
    """Maps B×D pooled features to B logits that the surface is a material that isn't graded."""

    mean: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, mean: Tensor, weights: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.float())
        self.register_buffer("weights", weights.float())
        self.register_buffer("bias", bias.float())

    def forward(self, features: Tensor) -> Tensor:
        centered = features.float() - self.mean.float()
        return (centered * self.weights.float()).sum(1) + self.bias.float()


def measure_brightness_and_sharpness(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Sharpness is the ratio of fine to coarse detail, so a plain wall in focus counts as sharp.

    It is the minimum over x and y, since motion blur affects only one direction.
    """
    green = photos[:, 1:2].float()
    coarse = F.avg_pool2d(green, 4)
    x_sharpness, y_sharpness = (
        _measure_curvature(green, axis) / (_measure_curvature(coarse, axis) + 2) for axis in (3, 2)
    )
    return coarse.mean((1, 2, 3)) / 255, torch.minimum(x_sharpness, y_sharpness)


def _measure_curvature(image: Tensor, axis: int) -> Tensor:
    length = int(image.shape[axis]) - 2
    previous, current, following = (image.narrow(axis, start, length) for start in range(3))
    return ((previous - current) + (following - current)).square().mean((1, 2, 3)).sqrt()
