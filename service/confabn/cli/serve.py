"""`confabn serve`. pydantic-settings derives its options and its help from `Settings`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from confabn.errors import ConfabnError

if TYPE_CHECKING:
    from confabn.server.settings import Settings


def serve(arguments: Annotated[list[str] | None, Argument()] = None) -> None:
    """Serve models over gRPC and HTTP."""
    import logging

    from confabn.server.logs import configure_logs

    settings = parse_settings(arguments or ())
    configure_logs(settings.log_level)
    known_variables = {f"CONFABN_{name.upper()}" for name in type(settings).model_fields}
    for name in os.environ.keys() - known_variables:
        if name.startswith("CONFABN_"):
            logging.getLogger(__name__).warning("Not a setting.", extra={"variable": name})

    from confabn.server.lifecycle import Server
    from confabn.server.telemetry import export_spans
    from confabn.system.event_loop import run_event_loop

    flush_spans = export_spans()

    async def run_server() -> None:
        exit_status = await Server(settings).run()
        flush_spans()
        # A normal exit would wait for a hung engine's thread, or for a model that is loading.
        os._exit(exit_status)

    run_event_loop(run_server())


def parse_settings(arguments: Sequence[str]) -> "Settings":
    """Options override environment variables. Exits on `--help` or an unknown option."""
    from pydantic import ValidationError
    from pydantic_settings import CliSettingsSource

    from confabn.server.settings import Settings
    from confabn.validation import format_validation_error

    source: CliSettingsSource[Settings] = CliSettingsSource(
        Settings,
        cli_parse_args=list(arguments),
        cli_prog_name="confabn serve",
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        cli_show_env_vars=True,
        # With the default, a script's `--token-file null` would disable authentication.
        cli_parse_none_str="not set",
    )
    try:
        return Settings(_cli_settings_source=source)
    except ValidationError as error:
        message = format_validation_error(error, format_field=_format_setting_name)
        raise ConfabnError(message) from error


def _format_setting_name(name: str) -> str:
    return f"--{name.replace('_', '-')} or CONFABN_{name.upper()}"
