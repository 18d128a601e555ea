"""The models of a run, and what happens if a server replaces one of them."""

from collections.abc import Sequence
from pathlib import Path

from confabn.assessment import Outcome
from confabn.errors import ConfabnError
from confabn.results.rows import ModelSpec
from confabn.v1 import grading_pb2 as pb


class ModelSet:
    def __init__(self, listing: pb.ListModelsResponse, names: Sequence[str]) -> None:
        """Empty `names` selects the default model."""
        available = {model.name: model for model in listing.models}
        names = names or [listing.default_model]
        if not available.keys() >= set(names):
            raise ConfabnError(
                f"--model is {', '.join(names) or 'missing'}. "
                f"Give --model with one of the server's models: {', '.join(available)}."
            )
        models = [available[name] for name in names]
        self.specs = {
            model.name: ModelSpec(model.version, tuple(model.card.levels)) for model in models
        }
        self.has_cracks = any("crack" in model.card.distress_type.casefold() for model in models)
        self.warnings: list[str] = []
        self._seen_versions = {(name, spec.version) for name, spec in self.specs.items()}

    def check_versions(self, outcome: Outcome, result_path: Path | None) -> None:
        """A new version is an error if rows go to `result_path`, and otherwise a warning."""
        for (name, spec), assessment in zip(self.specs.items(), outcome.assessments, strict=False):
            version = assessment.model_version
            if (name, version) in self._seen_versions:
                continue
            message = f"The server replaced the model {name} during the run: "
            if result_path:
                raise ConfabnError(
                    f"{message}version {version} follows {spec.version}, and {result_path} must "
                    "not mix them. Restore the model and add --resume, or give another --output."
                )
            message += f"version {version} first graded {outcome.photo_id}."
            if assessment.levels != spec.levels:
                message += f" Its levels are {', '.join(assessment.levels)}, "
                message += f"not {', '.join(spec.levels)}."
            self.warnings.append(message)
            self._seen_versions.add((name, version))
