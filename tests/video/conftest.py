import pytest

from confabn.video import grading


@pytest.fixture(autouse=True)
def _disable_live_deadline(monkeypatch):
    """Keyframes then don't depend on the machine's load."""
    monkeypatch.setattr(grading, "MAX_LIVE_DELAY_SECONDS", 3600)
