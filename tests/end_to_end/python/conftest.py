import gc
import os

import pytest

from harness import STEERING


@pytest.fixture(autouse=True)
def _no_launcher(monkeypatch, tmp_path):
    for name in filter(STEERING.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home-cache"))
    yield
    gc.collect()  # A failure's traceback may hold a loader.


@pytest.fixture
def daemon(lab, shards, monkeypatch):
    """Serves `shards`, and is every loader's default."""
    daemon = lab.serve(shards)
    monkeypatch.setenv("SHARDFEED_SERVER", daemon.address)
    return daemon
