"""The options with which a command connects to a server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from confabn.errors import ConfabnError

if TYPE_CHECKING:
    from confabn.client import Client

Server = Annotated[str | None, Option(help="Use this server.", metavar="HOST:PORT")]
TokenFile = Annotated[Path | None, Option(help="A file that holds a bearer token.")]
Tls = Annotated[
    bool | None, Option(help="By default, on with --ca or --cert, or a token beyond loopback.")
]
Ca = Annotated[Path | None, Option(help="The authority of the server's certificate.")]
Cert = Annotated[Path | None, Option(help="A client certificate, for mutual TLS.")]
Key = Annotated[Path | None, Option(help="Its private key.")]


def connect(server: str, token_file: TokenFile, tls: Tls, ca: Ca, cert: Cert, key: Key) -> "Client":
    from confabn.client import Client
    from confabn.system.tokens import read_tokens

    tokens = read_tokens(token_file) if token_file else [None]
    if not tokens:
        raise ConfabnError(
            f"--token-file {token_file} holds no token. Ask the server's operator for one."
        )
    return Client(server, token=tokens[0], tls=tls, ca=ca, cert=cert, key=key)
