"""One defect keeps one id, and two defects keep two."""

from collections import defaultdict

import cv2
import numpy as np
import pytest

from confabn.assessment import Centerline, Finding, Point
from confabn.client import Photo
from confabn.photo import Region
from confabn.video import grade_frames
from confabn.video.defects import DefectTracker
from confabn.video.selection.selector import KeyframeSelector
from confabn.video.sources.frame import SourceFrame
from tests.support.videos import Pose, make_path, make_surface, render_frame
from tests.video.fakes import CRACK_COLOR, STAIN_COLOR, ColorGrader, build_assessment

SIZE = (320, 180)
STAIN_CENTERS = [(330, 250), (385, 250), (640, 255), (900, 245)]
CRACK_OFFSETS = [310, 322]


def make_damaged_surface():
    """Returns two long parallel cracks and four stains, with a label for each of their pixels."""
    surface, labels = make_surface(1200, 600), np.zeros((600, 1200), np.uint8)
    x = np.arange(0, 1200, 10)
    for label, offset in enumerate(CRACK_OFFSETS, 1):
        points = [np.stack([x, offset + 12 * np.sin(x / 70)], 1).astype(np.int32)]
        cv2.polylines(surface, points, False, CRACK_COLOR, 2)
        cv2.polylines(labels, points, False, label, 8)
    for label, center in enumerate(STAIN_CENTERS, 3):
        cv2.circle(surface, center, 18, STAIN_COLOR, -1)
        cv2.circle(labels, center, 22, label, -1)
    return surface, labels


SURFACE, LABELS = make_damaged_surface()


def select_keyframe():
    selector = KeyframeSelector()
    list(selector.add_frame(SourceFrame(0, 0, "", make_surface(*SIZE)[..., 0], bytes)))
    return next(selector.finish())


def collect_ids(poses, region=None):
    """Returns the ids that each true defect was given."""
    frames = (Photo(render_frame(SURFACE, pose, SIZE), region=region) for pose in poses)
    ids = defaultdict(list)
    for outcome in grade_frames(ColorGrader(), frames):
        for finding in outcome.assessment.findings:
            x, y, width, height = finding.region
            point = (
                finding.centerlines[0].points[1]
                if finding.centerlines
                else (x + width / 2, y + height / 2)
            )
            x, y, _ = poses[outcome.frame_index].build_matrix(SIZE) @ [*point, 1]
            ids[LABELS[round(y), round(x)]].append(finding.defect_id)
    return ids


@pytest.mark.parametrize(
    ("waypoints", "shake", "region", "defect_count"),
    [
        ([Pose(200, 290), Pose(1000, 290)], 0, None, 6),
        ([Pose(200, 290), Pose(1000, 290, 1, 5)], 6, None, 6),
        ([Pose(200, 290), Pose(1000, 290)], 0, (60, 10, 240, 160), 6),
        ([Pose(360, 285, 0.8), Pose(360, 285, 1.6)], 1, None, 4),
        ([Pose(200, 270), Pose(700, 270), Pose(700, 300), Pose(200, 300)], 0, None, 5),
    ],
    ids=["pan", "shaky pan", "region", "zoom", "second pass"],
)
def test_each_defect_has_its_own_single_id(waypoints, shake, region, defect_count):
    ids = collect_ids(make_path(*waypoints, frame_count=50, shake=shake), region)
    assert len(ids[1]) >= 3
    assert sorted(min(defect_ids) for defect_ids in ids.values()) == [*range(1, defect_count + 1)]
    assert all(len(set(defect_ids)) == 1 for defect_ids in ids.values())


def test_new_lengths_sum_to_the_length_that_the_camera_passed():
    poses = make_path(Pose(200, 290), Pose(1000, 290), frame_count=50)
    outcomes = grade_frames(ColorGrader(), (render_frame(SURFACE, pose, SIZE) for pose in poses))
    lengths = defaultdict(float)
    for outcome in outcomes:
        for finding in outcome.assessment.findings:
            if finding.centerlines:
                lengths[finding.defect_id] += finding.new_length_px
    assert list(lengths.values()) == pytest.approx([800 + SIZE[0]] * 2, rel=0.05)


def test_findings_at_the_same_position_stay_apart_across_a_cut():
    frames = [make_surface(*SIZE, seed=seed) for seed in range(2)]
    for frame in frames:
        cv2.circle(frame, (100, 100), 20, STAIN_COLOR, -1)
    outcomes = grade_frames(ColorGrader(), frames)
    assert [outcome.assessment.findings[0].defect_id for outcome in outcomes] == [1, 2]


def test_parallel_cracks_that_were_traced_as_one_separate():
    def build_crack(*lines):
        centerlines = tuple(Centerline((Point(x1, y), Point(x2, y))) for x1, x2, y in lines)
        return Finding(Region(0, 0, *SIZE), "severe", centerlines=centerlines)

    keyframe, tracker = select_keyframe(), DefectTracker()
    joined = build_crack((0, 300, 50), (0, 200, 70))
    tracker.assign_ids(keyframe, build_assessment([joined], *SIZE))
    pieces = [build_crack(line) for line in [(0, 220, 50), (240, 300, 50), (0, 200, 70)]]
    linked = keyframe._replace(links={0: np.eye(3)})
    findings = tracker.assign_ids(linked, build_assessment(pieces, *SIZE)).findings
    assert [finding.defect_id for finding in findings] == [1, 1, 2]


def test_boxes_of_one_stain_share_an_id_but_its_hole_and_its_neighbor_do_not():
    keyframe = select_keyframe()
    attention_map = np.zeros((18, 32), np.float32)
    attention_map[5:10, 2:18] = attention_map[5:10, 21:26] = 1
    findings = [
        Finding(Region(x, 40, width, 70), level)
        for x, width, level in [
            (10, 100, "fair"),
            (90, 120, "fair"),
            (60, 30, "severe"),
            (190, 80, "fair"),
        ]
    ]
    assessment = build_assessment(findings, *SIZE, attention_map)
    findings = DefectTracker().assign_ids(keyframe, assessment).findings
    assert [finding.defect_id for finding in findings] == [1, 1, 2, 3]
