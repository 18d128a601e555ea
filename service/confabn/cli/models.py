"""`confabn models`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from confabn.cli import remote


def models(
    model_directory: Annotated[
        Path | None,
        Option(
            "--models",
            envvar="CONFABN_MODELS",
            help="List this directory's models, not the bundled ones.",
            exists=True,
            file_okay=False,
        ),
    ] = None,
    server: remote.Server = None,
    token_file: remote.TokenFile = None,
    tls: remote.Tls = None,
    ca: remote.Ca = None,
    cert: remote.Cert = None,
    key: remote.Key = None,
) -> None:
    """List the local models, or those of a server."""
    from confabn.checkpoints.card import ModelCard
    from confabn.checkpoints.loader import BUNDLED_MODELS, list_checkpoints, read_checkpoint
    from confabn.system.terminal import escape_control_characters

    if server:
        parse_card = ModelCard.model_validate_json
        with remote.connect(server, token_file, tls, ca, cert, key) as client:
            listing = [
                (model.name, model.version, model.engine, parse_card(model.card.json))
                for model in client.list_models().models
            ]
    else:
        checkpoints = map(read_checkpoint, list_checkpoints(model_directory or BUNDLED_MODELS))
        listing = [
            (checkpoint.name, checkpoint.version, "", checkpoint.card) for checkpoint in checkpoints
        ]

    for name, version, engine, card in listing:
        quality, guarantee = card.quality, card.calibration.promise
        lines = {
            "version": version,
            "engine": engine,
            "grades": f"{card.distress_type}: {' < '.join(card.levels)}",
            "network": f"{card.backbone} at {card.input_size} px",
            "origin": card.origin,
            "quality": quality
            and f"macro-F1 {quality.macro_f1:.2f} on {quality.photo_count:,} held-out photos, "
            f"{quality.review_rate:.0%} of them for review",
            "promise": guarantee and guarantee.describe(card.levels[-1]),
            "data": card.data_credit,
        }
        print(escape_control_characters(name))
        for label, text in lines.items():
            if text:
                print(f"  {label:8} {escape_control_characters(text)}")
    if not listing:
        print("There are no models. Make one with `confabn train`.")
