"""The server's settings. Each is an option of `confabn serve` and a `CONFABN_*` variable."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, DirectoryPath, Field, FilePath, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from confabn.addresses import is_loopback
from confabn.engines.options import EngineChoice, Precision
from confabn.grading.admission.limits import Limits


class _ServerOptions(BaseModel):
    """A base of its own, so that the help lists these fields before the limits."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    models: DirectoryPath | None = None
    """The directory of .pt checkpoints to serve and reload. By default, the bundled models."""
    default_model: str | None = None
    """The model for requests that name none. By default the one in .default-model, the only
    checkpoint, or the bundled corrosion."""
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on, for gRPC, HTTP and metrics."""
    port: int = Field(50051, ge=0, le=65535)
    """The gRPC port. 0 selects a free port."""
    http_port: int | None = Field(None, ge=0, le=65535)
    """The port for POST /v1/grade and the Open Inference REST API. Disabled by default."""
    http_origins: str | None = None
    """The comma-separated origins that may call the HTTP port, such as https://a.example."""
    http_hosts: str | None = None
    """The comma-separated public DNS names that the HTTP port accepts without authentication."""
    metrics_port: int = Field(9464, ge=0, le=65535)
    """The HTTP port for /metrics, /livez and /readyz. 0 selects a free port."""
    workers: int | None = Field(None, ge=1, le=256)
    """The number of front-end processes. By default one per core with a GPU, else one per 8."""
    engine: EngineChoice = "auto"
    """auto selects CUDA if there is a GPU, and OpenVINO otherwise."""
    precision: Precision = "auto"
    """auto is the fastest that a model's card allows, half excludes int8, and fp32 is exact."""

    tls_cert: FilePath | None = None
    """The server's certificate chain, in PEM."""
    tls_key: FilePath | None = None
    """The server's private key, in PEM."""
    tls_client_ca: FilePath | None = None
    """Require a client certificate signed by this certificate authority."""
    token_file: FilePath | None = None
    """Require a bearer token from this file, which has one per line."""
    allow_unauthenticated: bool = False
    """Allow a non-loopback host with neither tokens nor client certificates."""

    drain_delay: float = Field(1, ge=0)
    """Seconds to keep serving after SIGTERM, unready, while clients move to other replicas."""
    drain_timeout: float = Field(60, ge=0)
    """Seconds after the drain delay for admitted photos to finish."""
    engine_timeout: float = Field(120, gt=0)
    """Seconds on one batch after which an engine is considered hung."""
    decode_timeout: float = Field(120, gt=0)
    """Seconds on one photo after which a decoder is considered hung."""
    max_connection_age: float = Field(300, ge=1, le=2_000_000)
    """Seconds until a client must reconnect, and so discovers new replicas. No call is aborted."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The minimum severity of log records."""


class Settings(BaseSettings, Limits, _ServerOptions):
    """Serve models over gRPC and HTTP. An option overrides its environment variable."""

    model_config = SettingsConfigDict(env_prefix="CONFABN_", env_ignore_empty=True, frozen=True)

    @model_validator(mode="after")
    def _validate_security(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        allows_remote_clients = self.token_file or self.tls_client_ca or self.allow_unauthenticated
        if not allows_remote_clients and not is_loopback(self.host):
            raise ValueError(
                f"--host {self.host} is not a loopback address, and authentication is off. Set "
                "--token-file or --tls-client-ca, or accept that with --allow-unauthenticated"
            )
        return self
