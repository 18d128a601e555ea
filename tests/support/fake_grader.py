"""`confabn` with a grader that costs nothing: python -m tests.support.fake_grader grade ..."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import confabn
from confabn.__main__ import main
from confabn.assessment import Centerline, Finding, Outcome, Point, ReviewReason, WidthClass
from confabn.client.inputs import NamedInput
from confabn.client.interface import GradingInterface, RequestOptions
from confabn.errors import GradingError
from confabn.photo import Region
from confabn.v1 import grading_pb2 as pb
from tests.support.fake_reports import LEVELS, make_assessment

CRACK = Finding(
    Region(2, 4, 40, 30),
    "cracked",
    score=0.75,
    centerlines=(Centerline((Point(2, 4), Point(20.5, 9), Point(42, 34))),),
    length_px=52.5,
    width_px=4.0,
    length_mm=10.5,
    width_mm=0.8,
    width_class=WidthClass.MODERATE,
)
THIN_CRACK = CRACK._replace(width_px=None, width_mm=None, width_class=None, too_thin=True)
ASSESSMENTS = {
    "corrosion": make_assessment(
        "poor",
        findings=(Finding(Region(8, 8, 16, 16), "poor", 0.5),),
        extent=0.125,
        photo_width=64,
        photo_height=48,
    ),
    "crack": make_assessment(
        "cracked",
        review_reasons=(ReviewReason.WIDTH_UNCERTAIN,),
        findings=(CRACK, THIN_CRACK),
        photo_width=64,
        photo_height=48,
        max_width_mm=0.8,
        width_class=WidthClass.MODERATE,
    ),
}


class FakeGrader(GradingInterface):
    """Gives every readable photo the assessments in `ASSESSMENTS`."""

    def __init__(self, models: Iterable[str] = LEVELS, **_: object) -> None:
        self.model_names = tuple(models)
        self.version = ASSESSMENTS["crack"].model_version

    def list_models(self) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(
            models=[
                pb.Model(
                    name=name,
                    version=self.version,
                    card=pb.ModelCard(distress_type=name, levels=levels),
                )
                for name, levels in LEVELS.items()
            ]
        )

    def close(self) -> None:
        pass

    def grade_input(self, named: NamedInput, model_names: Iterable[str]) -> Outcome:
        if isinstance(named.photo, GradingError):
            return Outcome(named.id, error=named.photo)
        assessments = (
            replace(ASSESSMENTS[name], model_version=self.version) for name in model_names
        )
        return Outcome(named.id, tuple(assessments))

    def _grade_stream(
        self, inputs: Iterator[NamedInput], options: RequestOptions, retry_timeout: float
    ) -> Iterator[Outcome]:
        return (self.grade_input(named, options.model_names) for named in inputs)

    def _grade_photo(self, *_: object) -> None:
        raise NotImplementedError

    _grade_batch = _grade_photo


if __name__ == "__main__":
    confabn.Grader = FakeGrader
    main()
