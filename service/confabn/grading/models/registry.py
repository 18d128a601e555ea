"""The models being served, and the resolution of a request's model names."""

from collections.abc import Collection, Iterable, Sequence

from confabn.errors import GradingError, Reason
from confabn.grading.inference.client import EngineClient
from confabn.grading.metrics import ModelMetrics
from confabn.grading.model import ModelInfo


class ServedModel:
    """A request holds a reference to this, so replacing a model fails no call."""

    def __init__(self, info: ModelInfo, engine_client: EngineClient) -> None:
        self.info, self.engine_client = info, engine_client
        self.metrics = ModelMetrics(info.name, info.card.levels)


class ModelRegistry:
    def __init__(self) -> None:
        self.models: dict[str, ServedModel] = {}
        self.default_name = ""
        """The model for a request that names none. If empty, such a request is rejected."""

    def set_models(self, models: Iterable[ServedModel], default_name: str) -> None:
        self.models = {model.info.name: model for model in models}
        self.default_name = default_name

    def find_models(self, names: Sequence[str]) -> tuple[ServedModel, ...]:
        resolved = resolve_model_names(names, self.models, self.default_name)
        return tuple([self.models[name] for name in resolved])


def resolve_model_names(
    names: Sequence[str], available: Collection[str], default_name: str
) -> tuple[str, ...]:
    """Returns `names`, or `default_name` if there are none. Each must be in `available`, once."""
    if not names and not default_name and available:
        message = f"Name one of the models: {_format_names(available)}."
        raise GradingError(Reason.MODEL_NOT_NAMED, message)
    resolved = tuple(names) or (default_name,)
    if not all(name in available for name in resolved):
        is_default = default_name and not names
        subject = f"The default model {default_name!r} is not" if is_default else "No such model is"
        message = f"{subject} loaded. Loaded: {_format_names(available)}."
        raise GradingError(Reason.MODEL_NOT_FOUND, message)
    if len(set(resolved)) < len(resolved):
        repeated = next(name for name in resolved if resolved.count(name) > 1)
        message = f"The model {repeated!r} is named twice in models. Name each once."
        raise GradingError(Reason.REQUEST_INVALID, message)
    return resolved


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
