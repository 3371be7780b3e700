import pytest

from harness import write
from site_kit import Authority


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def bulky(tmp_path, rng):
    """Samples of 256 KiB, so that a client's prefetch holds few and it soon needs its daemon."""
    values = rng.integers(0, 256, (96, 256), dtype="uint8").repeat(1024, axis=1)
    return write(tmp_path / "bulky" / "data.h5", {"chunks": (2, 2**18), "compression": "gzip"}, x=values)
