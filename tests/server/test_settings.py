"""The options of `confabn serve`."""

import pytest

from confabn.cli.serve import parse_settings
from confabn.errors import ConfabnError


def test_option_overrides_its_variable(monkeypatch):
    for name, value in {"PORT": "1", "HTTP_PORT": "2", "ALLOW_UNAUTHENTICATED": "true"}.items():
        monkeypatch.setenv(f"CONFABN_{name}", value)
    assert parse_settings([]).allow_unauthenticated
    settings = parse_settings(["--port=3", "--no-allow-unauthenticated", "--default-model", "7"])
    assert (settings.port, settings.http_port, settings.default_model) == (3, 2, "7")
    assert not settings.allow_unauthenticated


@pytest.mark.parametrize("value", ["", "null", "None"])
def test_placeholder_token_file_does_not_disable_authentication(value):
    with pytest.raises(ConfabnError, match="--token-file or CONFABN_TOKEN_FILE"):
        parse_settings(["--token-file", value])


@pytest.mark.parametrize("argument", ["--token-fiel=tokens", "--token=tokens", "tokens", "-p"])
def test_unknown_argument_is_an_error(confabn, argument):
    assert f"unrecognized arguments: {argument}" in confabn("serve", argument, status=2).stderr


def test_help_lists_variables_and_ends_with_the_limits(confabn):
    text = confabn("serve", "--help").stdout
    assert text.index("CONFABN_MODELS") < text.index("CONFABN_MAX_PHOTO_BYTES")
