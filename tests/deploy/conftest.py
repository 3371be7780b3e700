"""For `./dev deploy-check`. The tests share one guest, and each file's go in order."""

import sys
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("end_to_end", "end_to_end/service")]
pytest.register_assert_rewrite("harness", "guest")
from guest import Guest  # noqa: E402
from harness import BUILD, Lab, need_program  # noqa: E402


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("deploy"))
    yield lab
    lab.close()
    (lab.folder / "disk").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def guest(lab):
    guest = Guest(lab)
    (package,) = BUILD.glob("dist/shardfeed_*.deb")
    guest.put(package, "/root/shardfeed.deb")
    guest.put(need_program("grpcurl"), "/usr/local/bin/grpcurl")
    guest.do("mkdir /srv/lines && seq 1000 > /srv/lines/all.txt")
    return guest
