"""A daemon of one's own, and one for a node's ranks."""

import os
import pickle
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

import shardfeed
from batches import checked, python
from harness import parent_of, wait_until

# Prints the daemon's id and address when told to start, then an epoch's samples for each line that it is sent.
RANK = """
    import os, sys, shardfeed
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("waiting", flush=True)
    input()
    server = shardfeed.serve(sys.argv[1], shared=sys.argv[2] == "shared")
    if sys.argv[2] == "forking" and os.fork() == 0:
        sys.stdin.read()
        raise SystemExit
    print(server.pid, server.address, flush=True)
    for line in sys.stdin:
        print(sum(batch.valid for batch in shardfeed.Loader(server=server)), flush=True)
"""


def start_ranks(lab, data, kind, count):
    ranks = [lab.start(python(RANK, data, kind), stdin=subprocess.PIPE, start_new_session=True) for _ in range(count)]
    for rank in ranks:
        assert rank.stdout.readline() == "waiting\n"
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    return ranks


def daemon_of(rank):
    pid, address = rank.stdout.readline().split()
    return int(pid), folder_of(address)


def folder_of(address):
    return Path(address.removeprefix("unix:")).parent


def refuses(address):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(address.removeprefix("unix:")) != 0


def wait_until_gone(pid, folder):
    wait_until(lambda: parent_of(pid) is None and not folder.exists(), "the daemon and its folder have gone")


def test_it_is_private_and_ends_with_its_block(shards, tmp_path):
    descriptors = os.listdir("/proc/self/fd")
    with shardfeed.serve(shards, name="mine", fields=["x", "y"], memory="64M", cache_dir=tmp_path / "c") as server:
        folder = folder_of(server.address)
        assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "socket")] == [0o700, 0o600]
        pickle.loads(pickle.dumps(server)).close()
        assert len(checked(shardfeed.Loader("mine", server=server.address))) == 32
        with shardfeed.serve(sorted(shards.iterdir())) as other:
            assert other.pid != server.pid
    assert parent_of(server.pid) is None
    assert not folder.exists()
    assert os.listdir("/proc/self/fd") == descriptors
    assert list((tmp_path / "c").iterdir())


@pytest.mark.parametrize("kind", ["private", "forking"])
def test_it_ends_when_its_owner_is_killed(lab, shards, kind):
    (rank,) = start_ranks(lab, shards, kind, 1)
    pid, folder = daemon_of(rank)
    rank.kill()
    wait_until_gone(pid, folder)


def test_ranks_that_race_share_one_daemon_on_all_cores_until_the_last_has_gone(lab, shards):
    ranks = start_ranks(lab, shards, "shared", 6)
    ((pid, folder),) = {daemon_of(rank) for rank in ranks}
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    while ranks:
        print(file=ranks[-1].stdin, flush=True)
        assert ranks[-1].stdout.readline() == "1000\n"
        rank = ranks.pop(0)
        if len(ranks) % 2:
            rank.communicate()
        else:
            os.killpg(rank.pid, signal.SIGKILL)
            rank.wait()
    wait_until_gone(pid, folder)


def test_ranks_that_come_and_go_always_get_a_working_daemon(lab, shards):
    code = """
        import socket, sys, shardfeed
        for _ in range(25):
            with shardfeed.serve(sys.argv[1], shared=True) as server, socket.socket(socket.AF_UNIX) as probe:
                probe.connect(server.address.removeprefix("unix:"))  # At the first try.
                assert len(shardfeed.Dataset(server=server)) == 1000
        print(server.address)
    """
    ranks = [lab.start(python(code, shards)) for _ in range(3)]
    ((address, errors),) = {rank.communicate(timeout=120) for rank in ranks}
    assert errors == ""
    wait_until(lambda: not folder_of(address).exists(), "the folder has gone")


def test_a_shared_daemon_that_was_killed_is_replaced(shards):
    with shardfeed.serve(shards, shared=True) as first:
        os.kill(first.pid, signal.SIGKILL)
        wait_until(lambda: refuses(first.address), "it has died")
        with shardfeed.serve(shards, shared=True) as second:
            assert len(shardfeed.Dataset(server=first)) == 1000
    wait_until_gone(second.pid, folder_of(second.address))


def test_other_arguments_or_another_job_get_another_daemon(shards, monkeypatch):
    with shardfeed.serve(shards, shared=True) as first, shardfeed.serve(shards, fields="x", shared=True) as second:
        monkeypatch.setenv("SLURM_JOB_ID", "12")
        with shardfeed.serve(shards, shared=True) as third:
            assert len({first.pid, second.pid, third.pid}) == 3


def test_a_shared_folder_that_others_can_open_is_refused(shards):
    with shardfeed.serve(shards, shared=True) as server:
        folder_of(server.address).chmod(0o755)
        with pytest.raises(PermissionError, match="only this user"):
            shardfeed.serve(shards, shared=True)


@pytest.mark.parametrize("shared", [False, True])
def test_a_start_that_fails_raises_the_daemons_error_and_leaves_nothing(lab, shards, shared):
    (lab.folder / "text.h5").write_text("no")
    folders = set(Path("/tmp").glob("shardfeed-*"))
    for paths, options, kind, text in [
        ([lab.folder / "none-*.h5"], {}, FileNotFoundError, "none-"),
        ([lab.folder / "text.h5"], {}, shardfeed.DataLossError, "not an HDF5 file"),
        ([shards], {"memory": "lots"}, ValueError, "--memory"),
        ([], {}, ValueError, "nothing to serve"),
    ]:
        with pytest.raises(kind, match=text):
            shardfeed.serve(*paths, shared=shared, **options)
    wait_until(lambda: set(Path("/tmp").glob("shardfeed-*")) <= folders, "the folders have gone")


def test_a_loader_that_outlives_its_block_fails_at_once(shards, monkeypatch):
    monkeypatch.setenv("HOME", str(shards.parent))
    with shardfeed.serve("~/shards") as server:
        batches = iter(shardfeed.Loader(server=server, batch_size=1))
        next(batches)
    with pytest.raises(shardfeed.UnavailableError, match="block has ended"):
        list(batches)
