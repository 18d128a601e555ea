"""Runs the service's scan synchronously on one image, without the grading pipeline."""

from functools import partial

from PIL import Image

from confabn.array_types import Pixels
from confabn.assessment import Assessment
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.outputs import Outputs
from confabn.engines.interface import Engine
from confabn.grading.model import Model
from confabn.grading.scan.planning import plan_scan
from confabn.grading.scan.scan_result import ScanResult
from confabn.grading.scan.scanner import Scanner
from confabn.imaging.decoding import DecodedImage, PhotoDecoder
from confabn.photo import Frame, PhotoInput, Region


def scan_image(image: Image.Image, card: ModelCard, engine: Engine) -> ScanResult:
    return _run_scan(image, card, engine, enabled=True).result


def grade_image(image: Image.Image, model: Model, *, scan: bool = True) -> Assessment:
    scanner = _run_scan(image, model.card, model.engine, enabled=scan)
    return scanner.build_assessment(model.name, model.version)


def _to_decoded_image(image: Image.Image) -> DecodedImage:
    return PhotoDecoder(PhotoInput(Frame(*image.size, "rgb", image.tobytes()))).load(1, image.size)


def _run_scan(image: Image.Image, card: ModelCard, engine: Engine, *, enabled: bool) -> Scanner:
    layout = plan_scan(image.size, card, enabled=enabled).layout
    scanner = Scanner(_to_decoded_image(image), Region(0, 0, *image.size), layout, card)
    return scanner.run(partial(_run_views, engine))


def _run_views(engine: Engine, views: list[Pixels]) -> Outputs:
    size = max(engine.max_batch_size, engine.max_concurrency)
    batches = (views[start : start + size] for start in range(0, len(views), size))
    return Outputs.concatenate(map(engine.run, batches))
