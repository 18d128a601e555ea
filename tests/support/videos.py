"""Renders a camera's path over a surface, so that each frame's true position is known."""

from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np


class Pose(NamedTuple):
    """`x` and `y` are the frame's center on the surface. `zoom` is frame per surface pixels."""

    x: float
    y: float
    zoom: float = 1
    degrees: float = 0

    def build_matrix(self, size):
        """Returns the 3×3 map from the frame's pixels to the surface's."""
        affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), self.degrees, 1 / self.zoom)
        affine[:, 2] += (self.x - size[0] / 2, self.y - size[1] / 2)
        return np.vstack([affine, [0, 0, 1]])


def make_surface(width, height, contrast=14, seed=0):
    """Gray RGB noise with detail at every scale, like concrete."""
    rng = np.random.default_rng(seed)
    layers = (
        cv2.resize(
            rng.standard_normal((height // scale + 2, width // scale + 2), np.float32),
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        for scale in (2, 4, 8, 16, 32)
    )
    gray = np.clip(140 + contrast * sum(layers) / 2, 0, 255).astype(np.uint8)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)


def make_path(*waypoints, frame_count, shake=0, seed=0):
    """Returns poses through `waypoints`, with uniform jitter of up to `shake` pixels."""
    times = np.linspace(0, len(waypoints) - 1, frame_count)
    values = np.stack(
        [np.interp(times, range(len(waypoints)), axis) for axis in zip(*waypoints, strict=True)], 1
    )
    values += np.random.default_rng(seed).uniform(-shake, shake, values.shape) * [1, 1, 0, 0.02]
    return [Pose(*row) for row in values.tolist()]


def render_frame(surface, pose, size):
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = pose.build_matrix(size)[:2]
    return cv2.warpAffine(surface, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def compute_coverage(poses, indices, size):
    """Returns the fraction of the surface in all `poses` that is in those at `indices`."""
    corners = np.array([[0, 0, 1], [size[0], 0, 1], [*size, 1], [0, size[1], 1]])
    outlines = np.array([(corners @ pose.build_matrix(size).T)[:, :2] for pose in poses])
    outlines = np.round((outlines - outlines.min((0, 1))) * 480 / size[0]).astype(np.int32)
    areas = []
    for selected in (outlines[list(indices)], outlines):
        mask = np.zeros(outlines.max((0, 1))[::-1] + 1, np.uint8)
        for outline in selected:
            cv2.fillConvexPoly(mask, outline, 1)
        areas.append(np.count_nonzero(mask))
    return areas[0] / areas[1]


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    times=None,
    rotation=0,
    transfer=1,
    container_options=None,
    codec_options=None,
    **color,
):
    """`frames` are RGB. `times` are in seconds, by default at 30 frames a second.

    `color` are `reformat` arguments, which the stream is tagged with. `transfer` is only a tag.
    """
    options = {"preset": "ultrafast", "crf": "20"}
    if codec == "libx265":
        options["x265-params"] = "log-level=none"
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=30, options=options | (codec_options or {}))
        stream.cctx.pix_fmt, stream.cctx.time_base = pixel_format, Fraction(1, 3000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(format=pixel_format, **color)
            frame.color_trc = transfer
            if not index:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
                for name in ("colorspace", "color_range", "color_trc"):
                    setattr(stream.cctx, name, getattr(frame, name))
            frame.pts = round(3000 * times[index]) if times else 100 * index
            frame.time_base = Fraction(1, 3000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
