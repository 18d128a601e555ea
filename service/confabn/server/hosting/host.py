"""What the server's lifecycle needs of the processes that serve."""

from typing import NoReturn, Protocol

from confabn.grading.admission.controller import AdmissionController
from confabn.grading.models.repository import ModelHost


class ServerHost(ModelHost, Protocol):
    port: int
    """The bound gRPC port."""
    admission: AdmissionController
    """Its totals cover every worker."""

    @property
    def is_responsive(self) -> bool:
        """Whether a photo would be graded now. It is called from the probes' threads."""

    @property
    def live_worker_count(self) -> int: ...

    async def supervise(self) -> NoReturn:
        """Raises a `ConfabnError` on a fault that only a restart of the server can repair."""

    async def start_serving(self) -> None: ...

    async def set_ready(self, is_ready: bool) -> None: ...

    async def retire_connections(self) -> None:
        """Closes each HTTP connection after its next response."""

    async def drain(self, timeout: float) -> int:
        """Rejects new photos, and returns how many were unanswered after `timeout` seconds."""

    def close(self) -> None: ...
