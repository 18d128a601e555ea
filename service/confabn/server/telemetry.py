"""Exports OpenTelemetry spans, if the standard `OTEL_` variables enable it."""

import os
from collections.abc import Callable

from confabn.errors import ConfabnError
from confabn.grading.tracing import Trace

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def export_spans() -> Callable[[], object]:
    """Return the function that flushes the last spans. With no exporter set, import nothing."""
    # The standard's default is a collector on localhost. Here it is to open no connection.
    default_exporter = "otlp" if any(map(os.environ.get, _ENDPOINT_VARIABLES)) else "none"
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or default_exporter
    if exporter == "none":
        return lambda: None
    from opentelemetry import trace
    from opentelemetry.distro import OpenTelemetryConfigurator

    # Later attributes and OTEL_SERVICE_NAME override this default name.
    attributes = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"service.name=confabn,{attributes}".rstrip(",")
    os.environ["OTEL_TRACES_EXPORTER"] = exporter
    try:
        OpenTelemetryConfigurator().configure()
    except RuntimeError as error:
        raise ConfabnError(
            f"Can't export spans: {error}. Set OTEL_TRACES_EXPORTER to otlp, console or none, and "
            "OTEL_EXPORTER_OTLP_PROTOCOL to grpc or http/protobuf."
        ) from error
    Trace.tracer = trace.get_tracer("confabn")
    return trace.get_tracer_provider().shutdown  # type: ignore[attr-defined]
