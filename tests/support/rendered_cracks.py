"""Renders cracks of known centerline and width, and scores traced centerlines against them."""

import io

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

PROFILES = {
    "box": lambda distance, width: np.clip(width / 2 - distance + 0.5, 0, np.minimum(width, 1)),
    "trapezoid": lambda distance, width: np.clip(0.5 + (0.5 - distance / width) * 3, 0, 1),
    "gaussian": lambda distance, width: 0.5 ** ((2 * distance / width) ** 2),
}
"""The darkness from 0 to 1, by distance from the centerline. It is 0.5 at half the width."""


def make_texture(size, rng, brightness=170):
    """A float RGB surface with a fine grain and broad mottling."""
    gray = brightness + rng.standard_normal(size[::-1], np.float32) * 5
    gray += cv2.resize(rng.normal(0, 6, (12, 16)), size, interpolation=cv2.INTER_CUBIC)
    return np.dstack([gray] * 3)


def make_path(start, end, rng, scale=1.0):
    """N×2 points, half a pixel apart, that meander from `start` to `end` at several scales.

    `scale` magnifies the meanders, as a closer view does.
    """
    start, end = np.array(start, float), np.array(end, float)
    length = np.hypot(*(end - start))
    count = int(2 * length)
    offsets = np.zeros(count)
    for period in scale * np.array([6, 21, 85]):
        offsets += gaussian_filter1d(rng.normal(size=count), period) * 0.45 * period**1.5
    offsets -= np.linspace(offsets[0], offsets[-1], count)
    normal = (end - start)[::-1] * (-1, 1) / length
    return resample_path(np.linspace(start, end, count) + offsets[:, None] * normal, 0.5)


def resample_path(points, step):
    points = np.asarray(points, float)
    distances = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
    targets = np.arange(0, distances[-1] + 1e-6, step)
    return np.stack([np.interp(targets, distances, column) for column in points.T], axis=1)


def draw_crack(surface, path, width, depth=0.7, profile="box"):
    """Darkens the float RGB `surface`. `width` and `depth` are scalars, or one per point."""
    widths, depths = np.broadcast_to(width, len(path)), np.broadcast_to(depth, len(path))
    band = np.zeros(surface.shape[:2], np.uint8)
    band_width = int((3 if profile == "gaussian" else 1.4) * widths.max()) + 5
    cv2.polylines(band, [path[::4].astype(np.int32)], False, 1, band_width)
    rows, columns = band.nonzero()
    distances, nearest = KDTree(path).query(np.stack([columns, rows], axis=1) + 0.5)
    darkness = depths[nearest] * PROFILES[profile](distances, widths[nearest])
    surface[rows, columns] *= (1 - darkness)[:, None]


def capture_photo(surface, rng, blur=0.8, noise=2.0, quality=85, gamma=1.0, **save_options):
    """A JPEG of `surface`. With a `gamma` of 2.2, the blur is in linear light, as a lens's is."""
    pixels = cv2.GaussianBlur(surface.clip(0, 255) ** gamma, (0, 0), blur) ** (1 / gamma)
    pixels += rng.standard_normal((*pixels.shape[:2], 1), np.float32) * noise
    buffer = io.BytesIO()
    image = Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))
    image.save(buffer, "JPEG", quality=quality, **save_options)
    return buffer.getvalue()


def sample_centerlines(findings):
    """N×2 points along all the centerlines, a pixel apart."""
    paths = [resample_path(line.points, 1) for finding in findings for line in finding.centerlines]
    return np.concatenate([np.empty((0, 2)), *paths])


def count_near(points, targets, tolerance):
    """How many of `points` lie within `tolerance` of any of `targets`."""
    return int((KDTree(targets).query(points, distance_upper_bound=tolerance)[0] < np.inf).sum())
