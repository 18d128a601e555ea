"""The `confabn` command. Subcommands defer their slow imports until they run."""

import os
import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from confabn.cli.grade import grade
from confabn.cli.models import models
from confabn.cli.serve import serve
from confabn.errors import ConfabnError

EXIT_CANNOT_RUN = 2


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"confabn {version('confabn')}")
        raise typer.Exit


def _parse_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Grade photos of corrosion, cracks and efflorescence on bridges and roads."""


def main() -> None:
    app = typer.Typer(
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 100},
    )
    app.command()(grade)
    # `serve` parses its own arguments, including --help.
    app.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)(serve)
    app.command()(models)
    for entry_point in entry_points(group="confabn.commands"):
        app.command(entry_point.name)(entry_point.load())
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC logs peer addresses, as plain text.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # Photos already run in parallel.
    try:
        app(prog_name="confabn")
    except ConfabnError as error:
        _exit_with_error(str(error))
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        _exit_with_error(
            f"{prefix}{error.strerror or error}. Check the path, and the free disk space."
        )


def _exit_with_error(message: str) -> None:
    from confabn.system.terminal import print_message

    print_message(f"Error: {message}", "red")
    sys.exit(EXIT_CANNOT_RUN)


if __name__ == "__main__":
    main()
