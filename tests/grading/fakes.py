"""A model that requests any number of views, on an engine that a test can block and inspect."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np

from confabn.assessment import Assessment
from confabn.checkpoints.outputs import Outputs
from confabn.grading.admission.limits import Limits
from confabn.grading.core import GradingCore
from confabn.grading.inference.batcher import Batcher
from confabn.grading.models.registry import ServedModel
from confabn.grading.scan.planning import SINGLE_VIEW, ScanPlan
from confabn.photo import Frame, PhotoInput

POISON = 255
INPUT_SIZE = 32


class RecordingEngine:
    """A view's first sample is its photo's number, and its second is the view's index."""

    name = "recording"

    def __init__(self, max_batch_size, max_concurrency):
        self.max_batch_size, self.max_concurrency = max_batch_size, max_concurrency
        self.batches, self.unblocked, self.is_broken = [], threading.Event(), False

    @property
    def photo_numbers(self):
        return [number for batch in self.batches for number in batch]

    def run(self, views):
        numbers = [int(view[0, 0, 0]) for view in views]
        self.batches.append(numbers)
        assert self.unblocked.wait(60)
        if self.is_broken or POISON in numbers:
            raise RuntimeError("the device fell off the bus")
        indices = np.array([view[0, 0, 1] for view in views], np.float32)
        return Outputs(indices, indices, np.array(numbers, np.float32), indices, indices)


class FakeModel:
    """Requests one view for each pixel of the photo's width: the first alone, then the others."""

    version = "1"
    card = SimpleNamespace(levels=("sound", "bad"))

    def __init__(self, name="rust", max_batch_size=1, max_concurrency=1, reasons=()):
        self.name, self.reasons, self.info = name, reasons, self
        self.engine = RecordingEngine(max_batch_size, max_concurrency)
        self.images = []

    def plan_scan(self, size, *, enabled):
        return ScanPlan(SINGLE_VIEW, INPUT_SIZE, size, size[0] if enabled else 1, retained_bytes=0)

    def start_scan(self, image, region, plan):
        self.images.append(image)
        number = np.asarray(image.resize(INPUT_SIZE, INPUT_SIZE))[0, 0, 0]
        return FakeScanner(number, plan.max_view_count, self.reasons)


class FakeScanner:
    def __init__(self, number, view_count, reasons):
        self.view_count, self.needs_zooms = view_count, view_count > 1
        self._number, self._reasons, self._outputs = number, reasons, []
        shape = (INPUT_SIZE, INPUT_SIZE, 3)
        self._views = [np.full(shape, (number, index, 0), np.uint8) for index in range(view_count)]

    def take_first_views(self):
        return self._views[:1]

    def build_zoom_views(self):
        return self._views[1:]

    def add_outputs(self, outputs):
        self._outputs.append(outputs)

    def build_assessment(self, model_name, model_version):
        outputs = Outputs.concatenate(self._outputs)
        assert outputs.p_per.tolist() == list(range(self.view_count))
        assert set(outputs.t) == {self._number}
        return Assessment(
            model=model_name,
            model_version=model_version,
            level="sound",
            levels=FakeModel.card.levels,
            perception_probabilities=(1, 0),
            attention_probabilities=(1, 0),
            confidence=float(self._number),
            attention_map=np.zeros((1, self.view_count), np.float32),
            plausible_levels=("sound",),
            review_reasons=self._reasons,
        )


def make_photo(number, view_count=1):
    return PhotoInput(Frame(view_count, 1, "grey", bytes([number] * view_count)))


def create_grader(*models, **limits):
    grader = GradingCore(Limits(**limits))
    served = [ServedModel(model.info, Batcher(model.engine, model.name)) for model in models]
    grader.registry.set_models(served, models[0].name if models else "")
    return grader


def start_grading(grader, photo, model_names=(), **options):
    """A task that grades one photo in a call of its own."""

    async def grade():
        async with grader.open_request("test", {}) as request:
            return await request.grade(photo, grader.make_options(model_names, **options))

    return asyncio.create_task(grade())


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)
