"""The daemon's side of shared memory, through `pull` and through a client that breaks the rules."""

import base64
import itertools
import json
import mmap
import os
import resource
import socket
import struct

import pytest

from harness import CLIENT, Batch, in_namespaces, need_program, snake_case_keys, succeed, wait_until, words


def transport_of(daemon, job):
    (stream,) = daemon.streams(job)
    return stream["transport"]


@pytest.mark.parametrize("over", ["tcp", "unix"])
def test_both_transports_give_the_same_batches_and_the_status_names_them(lab, shards, over):
    daemon = lab.serve(shards, listen="127.0.0.1:0" if over == "tcp" else f"unix:{lab.folder}/socket")
    view = {"batch_size": 7, "epochs": 2, "sources": True, "mask": "x"}
    assert daemon.pull(job="near", **view) == daemon.pull(job="far", transport="grpc", **view)
    far, near = daemon.command("status").stdout.split("job 'near'")
    assert "shared memory" in near
    assert "gRPC" in far
    assert "shared memory" not in far
    daemon.stop()
    assert not list(lab.folder.glob("socket*"))


def test_a_client_that_cannot_reach_the_socket_falls_back_to_grpc(lab, shards):
    daemon = lab.serve(shards, listen=f"unix:{lab.folder}/socket")
    expected = daemon.pull()
    (lab.folder / "socket.shm").unlink()
    assert daemon.pull(job="far") == expected
    assert "gRPC" in daemon.command("status").stdout.split("job 'far'")[1]


def test_memory_is_shared_with_another_network_namespace_that_has_the_sockets_folder_elsewhere(lab, shards):
    for name in ("host", "pod"):
        (lab.folder / name).mkdir()
    daemon = lab.serve(shards, listen=f"unix:{lab.folder}/host/socket")
    script = (
        'mount --bind "$1/host" "$1/pod" && "$0" pull default --json --values --job pod --server "unix:$1/pod/socket"'
    )
    lines = succeed(*in_namespaces("net", "mount"), "sh", "-c", script, CLIENT, lab.folder).splitlines()
    assert "shared memory" in daemon.command("status").stdout
    assert [Batch(line) for line in lines] == daemon.pull()


def test_a_daemon_that_may_make_no_shared_memory_serves_by_grpc(lab, shards):
    expected = lab.serve(shards).pull()
    daemon = lab.serve(shards, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert daemon.pull(job="limited") == expected
    assert transport_of(daemon, "limited") == "TRANSPORT_GRPC"
    assert "ulimit" in daemon.log


class RawClient:
    """A stream through grpcurl, and the shared-memory socket by hand."""

    def __init__(self, lab, daemon, **request):
        answer = daemon.grpcurl("shardfeed.v1.Feed/GetSharedMemorySocket").stdout
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect("\0" + json.loads(answer, object_hook=snake_case_keys)["abstract_name"])
        _, size = struct.unpack("<2Q", self.socket.recv(16))
        self.ticket = base64.b64encode(self.socket.recv(size)).decode()
        request = json.dumps({"dataset": "default", "epochs": 1000, "shared_memory_ticket": self.ticket, **request})
        self.process = lab.start(
            words(need_program("grpcurl"), "-plaintext", "-d", request, daemon.address, "shardfeed.v1.Feed/Stream")
        )
        _, (self.descriptor,), _, _ = socket.recv_fds(self.socket, 16, 1)
        self.start = self.frame()["start"]
        self.memory = mmap.mmap(self.descriptor, 0)

    def frame(self):
        text = "".join(itertools.takewhile(lambda line: line != "}\n", self.process.stdout))
        return json.loads(text + "}", object_hook=snake_case_keys)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()
        self.memory.close()
        os.close(self.descriptor)


def test_what_a_client_does_to_its_slots_harms_nobody_else(lab, shards):
    daemon = lab.serve(shards)
    view = {"fieldViews": {"x": {"mask": True, "positions": True}}, "sources": True}
    expected = lab.serve(shards).pull(mask="x", positions="x", sources=True)
    with RawClient(lab, daemon, job="rude", view=view) as client:
        for size in (0, 1 << 30):
            with pytest.raises(PermissionError):
                os.ftruncate(client.descriptor, size)
        for _ in range(200):
            client.socket.send(bytes([client.frame()["header"]["slot"]]))
            client.memory[:] = b"\xff" * len(client.memory)
        assert daemon.pull(mask="x", positions="x", sources=True) == expected

        # A ticket works once.
        again = {"dataset": "default", "job": "again", "max_batches": 1, "shared_memory_ticket": client.ticket}
        assert '"data"' in daemon.grpcurl("shardfeed.v1.Feed/Stream", request=again).stdout
        assert transport_of(daemon, "again") == "TRANSPORT_GRPC"

        client.socket.send(b"\xff")  # It does not have that slot.
        wait_until(lambda: daemon.streams("rude")[0]["state"] == "STATE_CANCELLED", "the stream is ended")
    wait_until(lambda: not int(daemon.admin("GetStatus").get("reserved_bytes", 0)), "its memory is given back")


def test_slots_go_back_in_any_order_and_are_never_reused_after_a_hang_up(lab, shards):
    daemon = lab.serve(shards)
    with RawClient(lab, daemon, job="gone", batch_size=900) as client:
        slots = [client.frame()["header"]["slot"] for _ in range(client.start["slots"])]
        assert sorted(slots) == list(range(len(slots)))
        for slot in (slots[3], slots[-1], slots[0]):
            client.socket.send(bytes([slot]))
            assert client.frame()["header"]["slot"] == slot
        before = client.memory[:]
        client.socket.close()
        wait_until(lambda: daemon.streams("gone")[0]["state"] == "STATE_CANCELLED", "the stream is ended")
        assert client.memory[:] == before
