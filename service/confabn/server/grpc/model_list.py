"""Describes the loaded models as `ListModels` and `confabn models` show them."""

from confabn.grading.core import GradingCore
from confabn.grading.model import ModelInfo
from confabn.v1 import grading_pb2 as pb


def list_models(grader: GradingCore) -> pb.ListModelsResponse:
    registry, limit_names = grader.registry, pb.Limits.DESCRIPTOR.fields_by_name
    return pb.ListModelsResponse(
        models=[serialize_model(model.info) for _, model in sorted(registry.models.items())],
        limits=pb.Limits(**{name: getattr(grader.limits, name) for name in limit_names}),
        default_model=registry.default_name if registry.default_name in registry.models else "",
    )


def serialize_model(model: ModelInfo) -> pb.Model:
    card = model.card
    fields = card.model_dump(
        include=dict.fromkeys(pb.ModelCard.DESCRIPTOR.fields_by_name, True)
        | {"quality": set(pb.Quality.DESCRIPTOR.fields_by_name)}
    )
    return pb.Model(
        name=model.name,
        version=model.version,
        engine=model.engine_name,
        card=pb.ModelCard(**fields, json=card.model_dump_json()),
    )
