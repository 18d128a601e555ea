"""A model's assessment doesn't depend on which other models are requested."""

import asyncio
import io

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.grading.model import Model
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, Region
from tests.grading.fakes import create_grader, start_grading, wait_until
from tests.support.fuzzing import seeded


class ChecksumEngine:
    """Its outputs are seeded by the view's pixel sum, so a change of decode scale changes them."""

    name, max_batch_size, max_concurrency = "checksum", 4, 1

    def run(self, views):
        return Outputs.concatenate(self._run_view(view) for view in views)

    def _run_view(self, view):
        rng = np.random.default_rng(int(view.sum()))
        p_per = rng.dirichlet(np.ones(3), 1).astype(np.float32)
        maps, checks = (rng.random(shape, np.float32) for shape in [(1, 4, 4, 4), (1, 4)])
        return Outputs(p_per, p_per, p_per[:, 0], maps, checks)


def build_model(name, input_size, **scan):
    card = ModelCard(
        distress_type=name,
        levels=("good", "fair", "severe"),
        input_size=input_size,
        calibration=Calibration(
            sufficient=True, max_novelty=0.5, min_sharpness=0.3, max_other_material=0.7
        ),
        scan=ScanConfig(**scan),
    )
    return Model(name, "0", card, ChecksumEngine())


MODELS = [
    build_model("whole", 32, max_tiles=1, zooms=0),
    build_model("similar", 34, max_tiles=1, zooms=0),
    build_model("zoomed", 48, tile_side=400),
    build_model("tiled", 96, tile_side=150, max_tiles=20, zooms=0, seeks="any"),
]
NAMES = [model.name for model in MODELS]


def generate_photo(size, file_format="JPEG", region=None):
    pixels = np.random.default_rng(size).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), file_format)
    return PhotoInput(file.getvalue(), region)


async def grade_fields(grader, photo, names, **options):
    assessments = await start_grading(grader, photo, names, **options)
    await wait_until(lambda: grader.pipeline.reserved_bytes == 0)
    return [(assessment, assessment.attention_map.tolist()) for assessment in assessments]


def test_assessment_is_independent_of_other_models():
    async def create_grader_on_loop():
        return create_grader(*MODELS)

    @settings(seeded, max_examples=20)
    @example(NAMES, (800, 600), "JPEG", None, True, True)
    @given(
        st.lists(st.sampled_from(NAMES), min_size=2, unique=True),
        st.tuples(st.integers(300, 800), st.integers(300, 600)),
        st.sampled_from(["JPEG", "BMP"]),
        st.sampled_from([None, Region(15, 7, 280, 290)]),
        st.booleans(),
        st.booleans(),
    )
    def check_independence(names, size, file_format, region, scan, overlay):
        photo = generate_photo(size, file_format, region)

        def grade(names):
            return runner.run(grade_fields(grader, photo, names, scan=scan, overlay=overlay))

        assert grade(names) == [grade([name])[0] for name in names]

    with asyncio.Runner() as runner:
        grader = runner.run(create_grader_on_loop())
        check_independence()


async def test_photo_is_decoded_once_per_scale(monkeypatch):
    scales, load = [], PhotoDecoder.load

    def record_scale(self, *arguments):
        scales.append(self.get_scale(*arguments))
        return load(self, *arguments)

    monkeypatch.setattr(PhotoDecoder, "load", record_scale)
    await start_grading(
        create_grader(*MODELS), generate_photo((800, 600)), ["whole", "tiled", "similar"]
    )
    assert sorted(scales) == [1, 8]
