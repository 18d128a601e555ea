"""Options that several commands share."""

from typing import Annotated

from typer import Option

from confabn.engines.options import Precision

PrecisionOption = Annotated[
    Precision,
    Option(envvar="CONFABN_PRECISION", help="As for `confabn serve`."),
]
