"""Prints an evaluation as tables."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from confabn_training.evaluate.evaluation import Evaluation

_METRIC_LABELS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "quadratic_kappa": "Quadratic weighted kappa",
    "under_grading_rate": "Under-grading rate",
    "severe_recall": "Recall of the worst level",
    "severe_caught": "Worst level graded so or flagged",
    "review_rate": "Flagged for review",
    "retake_rate": "Flagged for a retake",
    "plausible_coverage": "True level among the plausible",
    "plausible_width": "Plausible levels per photo",
    "calibration_error": "Expected calibration error",
    "attention_auroc": "Attention map, pixel AUROC",
    "centre_auroc": "Center baseline, pixel AUROC",
}
_COMPARED_METRICS = (
    "accuracy",
    "macro_f1",
    "under_grading_rate",
    "severe_recall",
    "severe_caught",
    "review_rate",
    "retake_rate",
)


def print_evaluation(evaluation: Evaluation) -> None:
    title = f"{evaluation.photo_count:,} photos in {evaluation.group_count:,} groups"
    metric_table = _make_table(title, "value", "95% interval")
    for name in _METRIC_LABELS:
        if (value := getattr(evaluation, name)) is not None:
            bounds = (f"{bound:.3f}" for bound in evaluation.intervals.get(name, ()))
            metric_table.add_row(
                _format_label(name, evaluation), f"{value:.3f}", " to ".join(bounds)
            )

    level_table = _make_table("Level", "precision", "recall", "F-measure", "photos")
    for level, scores in evaluation.per_level.items():
        values = (f"{value:.3f}" for value in (scores.precision, scores.recall, scores.f1))
        level_table.add_row(Text(level), *values, str(scores.photo_count))

    matrix = _make_table("Confusion matrix: true ↓, graded →", *evaluation.levels)
    for level, row in zip(evaluation.levels, evaluation.confusion_matrix, strict=True):
        matrix.add_row(Text(level), *map(str, row))
    Console().print(metric_table, level_table, matrix)


def print_comparison_table(models: Mapping[str, Evaluation]) -> None:
    """Print one column per model. The evaluations must be of the same photos."""
    first = next(iter(models.values()))
    table = _make_table(f"{first.photo_count:,} photos, each held out", *models)
    for name in _COMPARED_METRICS:
        if getattr(first, name) is not None:
            table.add_row(
                _format_label(name, first),
                *(f"{getattr(evaluation, name):.2f}" for evaluation in models.values()),
            )
    Console().print(table)


def _format_label(name: str, evaluation: Evaluation) -> str:
    """Macro-F1 averages only the levels that have photos, so its label counts them."""
    present_count = sum(scores.photo_count > 0 for scores in evaluation.per_level.values())
    if name == "macro_f1" and present_count < len(evaluation.levels):
        return f"Macro-F1 of only {present_count} of {len(evaluation.levels)} levels"
    return _METRIC_LABELS[name]


def _make_table(row_header: str, *column_headers: str) -> Table:
    columns = (Column(Text(name), justify="right") for name in column_headers)
    return Table(row_header, *columns, box=box.SIMPLE_HEAD)
