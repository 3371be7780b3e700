import h5py
import numpy as np
import pytest

pytest.register_assert_rewrite("harness")
from harness import Lab  # noqa: E402


def pytest_collection_modifyitems(items):
    long_files = {item.path for item in items if item.get_closest_marker("long")}
    items.sort(key=lambda item: item.path not in long_files)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture
def shards(tmp_path):
    """1,000 samples in uneven gzip files, one of them empty. Sample i has x = i * [1, ..., 64] and y = i % 7."""
    folder = tmp_path / "shards"
    folder.mkdir()
    first = 0
    for number, rows in [(1, 300), (2, 7), (3, 0), (10, 450), (11, 243)]:
        ids = np.arange(first, first + rows)
        with h5py.File(folder / f"part-{number}.h5", "w") as file:
            x = (ids[:, None] * np.arange(1, 65)).astype("int32")
            file.create_dataset("x", data=x, chunks=(5, 16), maxshape=(None, 64), compression="gzip")
            file["y"] = (ids % 7).astype("uint8")
        first += rows
    return folder
