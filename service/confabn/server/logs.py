"""Logs JSON lines to stderr. The request id is the only client-supplied value that is logged."""

import logging

from pythonjsonlogger.json import JsonFormatter


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(
            "%(levelname)s %(name)s %(message)s",
            rename_fields={"levelname": "level", "name": "logger"},
            timestamp="time",
        )
    )
    # Other libraries stay at warnings: Pillow's debug records contain a photo's EXIF data.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("confabn").setLevel(level.upper())
    logging.captureWarnings(True)
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_server_fault)


def _is_server_fault(record: logging.LogRecord) -> bool:
    """gRPC logs an error with a traceback when a client disconnects during a unary response."""
    return not str(record.msg).startswith("ExecuteBatchError raised in core")
