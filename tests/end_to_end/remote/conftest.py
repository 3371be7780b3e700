from contextlib import closing

import h5py
import numpy as np
import pytest

from harness import write
from mock_gcs import Gcs
from mock_hub import Hub
from proxy import Proxy
from stores import Minio, Nginx


def running(kind, folder):
    server = kind(folder)
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture(scope="package")
def nginx(tmp_path_factory):
    yield from running(Nginx, tmp_path_factory.mktemp("nginx"))


@pytest.fixture(scope="package")
def minio(tmp_path_factory):
    yield from running(Minio, tmp_path_factory.mktemp("minio"))


@pytest.fixture
def hub():
    with closing(Hub()) as server:
        yield server


@pytest.fixture
def gcs():
    with closing(Gcs()) as server:
        yield server


@pytest.fixture
def small(tmp_path):
    return write(tmp_path / "small" / "a.h5", x=[1, 2, 3]).parent


@pytest.fixture
def proxies():
    """Starts a Proxy."""
    started = []

    def start(*arguments, **options):
        started.append(Proxy(*arguments, **options))
        return started[-1]

    yield start
    for proxy in started:
        proxy.close()


@pytest.fixture(scope="package")
def noise(tmp_path_factory):
    """12 MB that does not compress, in three files. `x` has gzip chunks, and `y` is contiguous."""
    folder, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(1)
    for number in range(3):
        x, y = rng.integers(0, 256, (2, 1000, 2000), dtype=np.uint8)
        write(folder / f"part-{number}.h5", {"compression": "gzip", "chunks": (10, 2000)}, x=x)
        with h5py.File(folder / f"part-{number}.h5", "a") as file:
            file["y"] = y
    return folder
