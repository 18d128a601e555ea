"""TLS for gRPC and for HTTP, from files that may be rotated while the server runs."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import grpc

from confabn.errors import ConfabnError


class _PemFiles(NamedTuple):
    key: bytes
    cert: bytes
    client_ca: bytes | None


class _Credentials(NamedTuple):
    files: _PemFiles
    context: ssl.SSLContext


class Tls:
    """Rereads the files for each handshake. While they are invalid, the last valid set is used."""

    def __init__(self, cert_path: Path, key_path: Path, client_ca_path: Path | None) -> None:
        self._cert_path, self._key_path, self._client_ca_path = cert_path, key_path, client_ca_path
        try:
            self._credentials = self._load_credentials(self._read_files())
        except OSError as error:
            raise ConfabnError(
                f"Can't load the TLS files (cert={cert_path}, key={key_path}, "
                f"client_ca={client_ca_path}): {error}. Use PEM files, and an unencrypted key "
                "that matches the certificate."
            ) from error

    def create_grpc_credentials(self) -> grpc.ServerCredentials:
        files = self._credentials.files

        def build_configuration() -> grpc.ServerCertificateConfiguration:
            key_pair = (files.key, files.cert)
            return grpc.ssl_server_certificate_configuration([key_pair], files.client_ca)

        def fetch_if_changed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal files
            previous_files, files = files, self._reload_if_changed().files
            return None if files == previous_files else build_configuration()

        return grpc.dynamic_ssl_server_credentials(
            build_configuration(),
            fetch_if_changed,  # type: ignore[arg-type]
            require_client_authentication=bool(self._client_ca_path),
        )

    def get_http_context(self) -> ssl.SSLContext:
        """Return the context for one new connection.

        A context owns its session cache, so no session can be resumed after the files change.
        """
        return self._reload_if_changed().context

    def _reload_if_changed(self) -> _Credentials:
        with suppress(OSError):
            if (files := self._read_files()) != self._credentials.files:
                self._credentials = self._load_credentials(files)
        return self._credentials

    def _read_files(self) -> _PemFiles:
        client_ca = self._client_ca_path.read_bytes() if self._client_ca_path else None
        return _PemFiles(self._key_path.read_bytes(), self._cert_path.read_bytes(), client_ca)

    def _load_credentials(self, files: _PemFiles) -> _Credentials:
        """Also validates the files for gRPC, which doesn't report why it rejects them."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._cert_path, self._key_path, password="")
        if self._client_ca_path:
            context.load_verify_locations(self._client_ca_path)
            context.verify_mode = ssl.CERT_REQUIRED
            # A resumed session skips verification, so a ticket could outlast its certificate.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
        return _Credentials(files, context)
