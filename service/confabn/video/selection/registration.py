"""Estimates the homography between two views of a surface."""

from typing import NamedTuple

import cv2
import numpy as np

from confabn.video.selection.thumbnail import PATCH_RADIUS, Array, Thumbnail, sample_patches

IDENTITY: Array = np.eye(3)

_MIN_DEPTH = 1e-6
_MIN_INLIERS = 8
_MIN_INLIER_FRACTION = 0.3
_MIN_PATCH_CORRELATION = 0.6
_MAX_RESIDUAL = 1.0
_MIN_PERSPECTIVE_INLIERS = 20
_MAX_CORRECTION_SCALE = 1.5


class Registration(NamedTuple):
    matrix: Array
    """Maps the target's pixels to the reference's. Its determinant is 1."""
    inlier_count: int


def transform_points(matrix: Array, points: Array) -> Array:
    """Maps N × 2 `points`. One that is behind the camera maps far outside the image."""
    mapped = matrix[:, :2] @ points.T + matrix[:, 2:]
    mapped[:2, mapped[2] < _MIN_DEPTH] = 1
    return (mapped[:2] / np.maximum(mapped[2], _MIN_DEPTH)).T


def is_inside(points: Array, size: tuple[int, ...], margin: float = 0) -> Array:
    """A positive `margin` extends the image."""
    x, y = points.T
    return (x >= -margin) & (x <= size[0] + margin) & (y >= -margin) & (y <= size[1] + margin)


def register_views(reference: Thumbnail, target: Thumbnail, guess: Array) -> Registration | None:
    """Refines `guess`, which maps `target` to `reference`. Returns None if they don't match."""
    points = reference.corners
    in_target = transform_points(np.linalg.inv(guess), points)
    points = points[is_inside(in_target, target.size, -PATCH_RADIUS)]
    if len(points) < _MIN_INLIERS:
        return None
    warped = cv2.warpPerspective(target.texture, guess, reference.size, borderValue=[128])
    points, matches = _match_points(reference.texture, warped, points)
    if len(points) < _MIN_INLIERS or not (fit := _fit_motion(matches, points)):
        return None
    matrix = fit.matrix @ guess
    return Registration(matrix / np.cbrt(np.linalg.det(matrix)), fit.inlier_count)


def estimate_translation(reference: Thumbnail, target: Thumbnail) -> Array:
    """A guess for `register_views` after a sudden movement, by phase correlation."""
    size = (reference.size[0] // 2, reference.size[1] // 2)
    images = [
        cv2.resize(view.texture, size, interpolation=cv2.INTER_AREA).astype(np.float32) - 128
        for view in (target, reference)
    ]
    (x, y), _ = cv2.phaseCorrelate(images[0], images[1])
    return np.nan_to_num(np.array([[1, 0, 2 * x], [0, 1, 2 * y], [0, 0, 1]]))


def compute_correlation(reference: Thumbnail, target: Thumbnail, matrix: Array) -> float:
    """Of the two views' textures in their overlap, from -1 to 1."""
    warped = cv2.warpPerspective(target.texture, matrix, reference.size, flags=cv2.INTER_NEAREST)
    first, second = (image[warped > 0] - np.float32(128) for image in (reference.texture, warped))
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1))


def _match_points(reference: Array, target: Array, points: Array) -> tuple[Array, Array]:
    """Optical flow converges on noise too, so only pairs with correlated patches are kept."""
    window = (2 * PATCH_RADIUS + 1,) * 2
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
    matches, status, _ = cv2.calcOpticalFlowPyrLK(
        reference, target, points, points.copy(), winSize=window, maxLevel=2, criteria=criteria
    )
    matches = matches.reshape(-1, 2)
    first, second = (
        patches - patches.mean((1, 2), keepdims=True)
        for patches in (sample_patches(reference, points), sample_patches(target, matches))
    )
    norms = np.sqrt((first * first).sum((1, 2)) * (second * second).sum((1, 2)))
    is_match = ((first * second).sum((1, 2)) > _MIN_PATCH_CORRELATION * norms) & (
        status.ravel() == 1
    )
    return points[is_match], matches[is_match]


def _fit_motion(source: Array, destination: Array) -> Registration | None:
    """Fits a similarity, which extrapolates safely, unless a homography fits clearly better."""
    affine, inliers = cv2.estimateAffinePartial2D(
        source, destination, ransacReprojThreshold=_MAX_RESIDUAL, maxIters=200
    )
    if affine is None:
        return None
    matrix, inlier_count = np.vstack([affine, IDENTITY[2]]), int(inliers.sum())
    required_count = max(_MIN_PERSPECTIVE_INLIERS, 1.1 * inlier_count)
    if len(source) >= required_count:
        homography, inliers = cv2.findHomography(
            source, destination, cv2.RANSAC, _MAX_RESIDUAL, maxIters=200
        )
        if homography is not None and inliers.sum() >= required_count:
            matrix, inlier_count = homography, int(inliers.sum())
    scales = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    is_plausible = (
        np.linalg.det(matrix) > 0
        and scales[0] < _MAX_CORRECTION_SCALE
        and scales[1] > 1 / _MAX_CORRECTION_SCALE
        and inlier_count >= max(_MIN_INLIERS, _MIN_INLIER_FRACTION * len(source))
    )
    return Registration(matrix, inlier_count) if is_plausible else None
