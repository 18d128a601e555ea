"""Grades photos on a confabn server. It needs only grpcio, protobuf and NumPy.

with Client("localhost:50051") as client:
    print(client.grade("girder.jpg").level)
"""

from confabn.assessment import Assessment, Finding, Outcome, ReviewReason, WidthClass
from confabn.client.async_client import AsyncClient
from confabn.client.inputs import Photo, PhotoLike
from confabn.client.interface import BatchOutcome
from confabn.client.sync_client import Client
from confabn.errors import GradingError, Reason
from confabn.photo import Region

__all__ = [
    "Assessment",
    "AsyncClient",
    "BatchOutcome",
    "Client",
    "Finding",
    "GradingError",
    "Outcome",
    "Photo",
    "PhotoLike",
    "Reason",
    "Region",
    "ReviewReason",
    "WidthClass",
]
