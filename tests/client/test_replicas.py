"""One stream over several real servers."""

import itertools
import threading

import pytest

from confabn.addresses import is_single_address
from confabn.client import Client
from tests.support.color_model import get_photo_number, make_numbered_photo
from tests.support.server_process import ServerProcess

PHOTOS = [make_numbered_photo(number) for number in range(1024)]


@pytest.mark.parametrize("worker_count", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_stream_uses_each_replica_in_order_and_survives_a_kill(server, color_model, worker_count):
    stop, numbers = threading.Event(), []
    source = itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(PHOTOS))

    def consume_until_graded(replica):
        expected_count = replica.get_metric("confabn_levels_total") + 100
        for _ in range(100):
            batch = itertools.islice(outcomes, 100)
            numbers.extend(get_photo_number(outcome.assessment) for outcome in batch)
            if replica.get_metric("confabn_levels_total") >= expected_count:
                return
        pytest.fail(f"{replica.address} graded under 100 of 10,000 photos.")

    with (
        ServerProcess(models=color_model.parent, workers=worker_count) as other,
        Client(f"ipv4:{other.address},{server.address}") as client,
    ):
        outcomes = client.grade_stream(source)
        consume_until_graded(other)
        consume_until_graded(server)
        other.process.kill()
        consume_until_graded(server)
        stop.set()
        numbers.extend(get_photo_number(outcome.assessment) for outcome in outcomes)
    assert numbers == [index % len(PHOTOS) for index in range(len(numbers))]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        *[(target, True) for target in ("10.0.0.1:1", "[::1]:1", "ipv4:10.0.0.1:1", "unix:/a,b")],
        *[(target, False) for target in ("host:1", "dns:///host:1", "ipv4:1.1.1.1:1,1.1.1.2:1")],
    ],
)
def test_only_one_literal_address_excludes_replicas(target, expected):
    assert is_single_address(target) == expected
