"""Settings and strategies that the property-based tests share."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def corrupted_files(draw, originals):
    """One of `originals`, with up to four bytes overwritten, and optionally truncated."""
    data = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(0, 4))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])
