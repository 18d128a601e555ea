"""Grades rendered 1080p flights whose truth is known: python -m benchmarks.video DATA

Each flight is an H.264 file over a wall that is composed from real photos. With `--timing`, only
`confabn grade` on the 10-second pan is run, and timed.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks.harness.walls import Wall, make_corrosion_wall, make_crack_wall
from confabn import Grader
from confabn.assessment import Finding, Outcome
from confabn.video import grade_video
from tests.support.videos import Pose, compute_coverage, make_path, render_frame, write_video

SIZE = (1920, 1080)
FLIGHTS = {
    "pan": make_path(Pose(960, 800), Pose(5440, 800), frame_count=300),
    "shaky pan": make_path(Pose(1000, 800), Pose(5400, 800), frame_count=120, shake=15),
    "there and back": make_path(Pose(960, 800), Pose(3400, 800), Pose(960, 800), frame_count=90),
    "zoom in": make_path(Pose(3000, 750, 0.75), Pose(3000, 750, 2), frame_count=60),
    "hover": make_path(Pose(3000, 800), Pose(3000, 800), frame_count=60, shake=15),
}
WALLS = {"crack": make_crack_wall, "corrosion": make_corrosion_wall}
_MIN_VISIBLE_PIXELS = 3000


def render_flight(wall: Wall, poses: list[Pose], path: Path) -> Path:
    """Adds sensor noise and exposure that varies by 15%. An existing file is reused."""
    noise = np.empty((SIZE[1], SIZE[0] * 3), np.int8)

    def render_noisy_frame(index: int) -> np.ndarray:
        frame = render_frame(wall.pixels, poses[index], SIZE)
        gain = 1 + 0.15 * np.sin(index / 20)
        noisy = cv2.randn(noise, 0, 2).reshape(frame.shape)
        return cv2.addWeighted(frame, gain, noisy, 1, 0, dtype=cv2.CV_8U)

    if not path.exists():
        options = {"preset": "superfast", "crf": "20"}
        write_video(path, map(render_noisy_frame, range(len(poses))), codec_options=options)
    return path


def identify_defect(finding: Finding, labels: np.ndarray) -> int:
    """Returns the true defect that `finding` mostly shows, or 0. `labels` are the frame's."""
    if finding.centerlines:
        mask = np.zeros_like(labels)
        lines = [np.array(line.points, np.int32) for line in finding.centerlines]
        covered = labels[cv2.polylines(mask, lines, False, 1) > 0]
    else:
        x, y, width, height = finding.region
        covered = labels[y : y + height, x : x + width].ravel()
    counts = np.bincount(covered, minlength=2)[1:]
    return 1 + int(counts.argmax()) if counts.max() > 0.1 * covered.size else 0


def count_errors(wall: Wall, poses: list[Pose], outcomes: list[Outcome]) -> Counter[str]:
    def render_labels(pose: Pose) -> np.ndarray:
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(wall.labels, pose.build_matrix(SIZE)[:2], SIZE, flags=flags)

    defects = set()
    for pose in [*poses[::10], poses[-1]]:
        pixel_counts = np.bincount(render_labels(pose).ravel())
        defects |= set(np.flatnonzero(pixel_counts > _MIN_VISIBLE_PIXELS).tolist()) - {0}
    keyframes = [outcome for outcome in outcomes if outcome.assessment]
    ids_by_defect, defects_by_id, fragmented = defaultdict(set), defaultdict(set), set()
    for outcome in keyframes:
        labels, ids_in_frame = render_labels(poses[outcome.frame_index]), defaultdict(set)
        for finding in outcome.assessment.findings:
            if defect := identify_defect(finding, labels):
                ids_in_frame[defect].add(finding.defect_id)
                ids_by_defect[defect].add(finding.defect_id)
                defects_by_id[finding.defect_id].add(defect)
        fragmented |= {defect for defect, ids in ids_in_frame.items() if len(ids) > 1}
    return Counter(
        {
            "keyframes": len(keyframes),
            "errors": len(outcomes) - len(keyframes),
            "defects": len(defects),
            "missed": len(defects - ids_by_defect.keys()),
            "split": sum(len(ids) > 1 for ids in ids_by_defect.values()),
            "of those, within a keyframe": len(fragmented),
            "wrongly merged": sum(len(merged) - 1 for merged in defects_by_id.values()),
        }
    )


def time_command(path: Path) -> None:
    command = [sys.executable, "-m", "confabn", "grade", "--model", "crack", str(path)]
    for label in ("first run", "second run"):
        started_at = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        print(f"confabn grade, {label}: {time.perf_counter() - started_at:.1f} s")


def main(
    data_directory: Path,
    split: str = "test",
    timing: bool = False,
    video_directory: Path | None = None,
) -> None:
    """`video_directory` keeps the rendered files for the next run."""
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = video_directory or Path(temp_directory)
        for model, make_wall in WALLS.items():
            wall = make_wall(data_directory, split, np.random.default_rng(0))
            for name, poses in FLIGHTS.items():
                path = render_flight(wall, poses, directory / f"{model} {split} {name}.mp4")
                if timing:
                    return time_command(path)
                with Grader() as grader:
                    started_at = time.process_time()
                    outcomes = list(grade_video(grader, path, model=model))
                    seconds = time.process_time() - started_at
                indices = [outcome.frame_index for outcome in outcomes if outcome.assessment]
                counts = count_errors(wall, poses, outcomes)
                print(
                    f"{model}, {name}: {len(poses)} frames, {seconds:.1f} CPU s,",
                    f"coverage {compute_coverage(poses, indices, SIZE):.1%},",
                    ", ".join(f"{key} {count}" for key, count in counts.items()),
                    flush=True,
                )
    return None


if __name__ == "__main__":
    typer.run(main)
