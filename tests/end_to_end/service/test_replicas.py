"""Several daemons with the same data, and clients that move between them."""

import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import h5py
import pytest

import shardfeed
from harness import CLIENT, PATIENCE, Batch, error_line, run, succeed, wait_until, words
from site_kit import Host, linked_hosts, read_batches, running


class Cluster:
    def __init__(self, lab, *sources, **options):
        self.lab, self.options = lab, options
        self.sources = list(sources)
        self.daemons = [
            lab.serve(source, listen=f"unix:{lab.folder}/{i}", **options) for i, source in enumerate(sources)
        ]
        self.address = ",".join(daemon.address for daemon in self.daemons)
        self.clients, self.batches = [], []

    def restart(self, place):
        self.daemons[place] = self.lab.serve(self.sources[place], listen=self.daemons[place].address, **self.options)

    def start(self, jobs):
        self.jobs = jobs
        self.clients = [self.daemons[0].start_pull(server=self.address, pipesize=4096, **job) for job in jobs]
        self.batches = [[] for _ in jobs]
        self.advance(1)

    def advance(self, count):
        for client, batches in zip(self.clients, self.batches, strict=True):
            batches += read_batches(client, count)

    def advance_until(self, condition, what):
        wait_until(lambda: self.advance(5) or condition(), what)
        self.advance(200)  # Past all that the pipes and the clients held before.

    def is_at_home(self):
        """Whether each stream is on the replica that its rank prefers. A slow one is passed over at first."""
        homes = [[] for _ in self.daemons]
        for job in self.jobs:
            homes[(JOB_HASH + job["rank"]) % len(homes)].append((job["job"], job["rank"], job.get("worker_id", 0)))
        return homes == [running(daemon) for daemon in self.daemons]

    def assert_undisturbed(self):
        reference = self.lab.serve(self.sources[0])
        for job, batches in zip(self.jobs, self.batches, strict=True):
            assert batches == reference.pull(values=False, steps=len(batches), **job)


ENDLESS = {"job": "j", "batch_size": 1, "epochs": 10**6, "seed": 5}
JOB_HASH = (0x811C9DC5 ^ ord("j")) * 0x01000193 % 2**32  # FNV-1a.


def ranks(count, **options):
    return [{**ENDLESS, "rank": rank, "world_size": count, **options} for rank in range(count)]


@pytest.mark.parametrize(
    ("lanes", "groups"), [(1, [[0, 3], [1, 4], [2, 5]]), (3, [[0, 1], [2, 3], [4, 5]]), (6, [[0, 3], [1, 4], [2, 5]])]
)
def test_ranks_that_share_lanes_share_a_replica_whatever_the_lists_order(lab, shards, lanes, groups):
    config = f'[dataset.default]\nfiles = ["{shards}"]\nlanes = {lanes}'
    daemons = [lab.serve(config=config) for _ in range(3)]
    addresses = sorted(daemon.address for daemon in daemons)
    for job in ranks(6):
        turn = job["rank"] // 4
        read_batches(daemons[0].start_pull(server=",".join(addresses[turn:] + addresses[:turn]), **job), 1)

    def placement():
        by_address = {daemon.address: [rank for _, rank, _ in running(daemon)] for daemon in daemons}
        return [by_address[addresses[(JOB_HASH + k) % 3]] for k in range(3)]

    wait_until(lambda: placement() == groups, "each is on the replica that it prefers")
    status = succeed(CLIENT, "status", server=",".join(addresses))
    assert re.findall(r"^  (\d)/6 ", status, re.MULTILINE) == list("012345")
    assert "not connected" not in status


def test_a_replica_counts_the_ranks_that_it_does_not_serve(lab, shards):
    daemon = lab.serve(shards)
    for job in ranks(6)[::3]:
        read_batches(daemon.start_pull(**job), 1)
    seen = daemon.job("j")
    assert (seen["missing_rank_count"], seen["missing_ranks"]) == (4, [1, 2, 4, 5])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_three_workers_a_rank_fail_over(lab, bulky, how):
    cluster = Cluster(lab, bulky, bulky)
    cluster.start([job | {"worker_id": worker, "num_workers": 3} for job in ranks(2) for worker in range(3)])
    wait_until(cluster.is_at_home, "the ranks have spread out")
    cluster.advance(20)
    cluster.daemons[0].process.send_signal(how)
    cluster.advance_until(lambda: len(running(cluster.daemons[1])) == 6, "all have moved")
    cluster.assert_undisturbed()
    status = succeed(CLIENT, "status", server=cluster.address, connect_timeout=5)
    assert f"{cluster.daemons[0].address}: no answer" in status
    assert len(succeed(CLIENT, "pull", "default", server=cluster.address, json=True, job="j2").splitlines()) == 3


def test_a_rolling_restart_changes_no_batch_and_the_ranks_spread_out_again(lab, bulky):
    cluster = Cluster(lab, bulky, bulky, bulky)
    cluster.start([job | {"transport": ["auto", "grpc"][job["rank"] % 2]} for job in ranks(8)])
    wait_until(cluster.is_at_home, "the ranks have spread out")
    for place in range(3):
        assert cluster.daemons[place].stop() == 0
        others = [daemon for daemon in cluster.daemons if daemon.process.poll() is None]
        cluster.advance_until(lambda others=others: sum(len(running(each)) for each in others) == 8, "all have moved")
        cluster.restart(place)
    cluster.advance_until(cluster.is_at_home, "all are back")
    cluster.assert_undisturbed()
    status = succeed(CLIENT, "status", server=cluster.address)
    assert re.findall(r"^  (\d)/8 ", status, re.MULTILINE) == list("01234567")


@pytest.fixture
def altered(bulky, tmp_path):
    """The same name and shape, with other values."""
    path = shutil.copytree(bulky.parent, tmp_path / "altered") / bulky.name
    with h5py.File(path, "r+") as file:
        file["x"][-1] = 7
    return path


@pytest.mark.filterwarnings("ignore:.*is not used")
@pytest.mark.parametrize("odd", range(3))
def test_a_replica_with_other_data_is_never_used(lab, bulky, altered, odd):
    cluster = Cluster(lab, *[altered if place == odd else bulky for place in range(3)])
    cluster.start(ranks(3, retry_timeout=2))
    cluster.sources[0] = bulky
    cluster.assert_undisturbed()
    with shardfeed.Dataset(server=cluster.address) as dataset, h5py.File(bulky) as file:
        assert (dataset[-1]["x"] == file["x"][-1]).all()
    for place in {0, 1, 2} - {odd}:
        cluster.daemons[place].stop()
    for client in cluster.clients:
        assert "other data" in client.communicate(timeout=PATIENCE)[1]
    assert "jobs" not in cluster.daemons[odd].admin("GetStatus")


def test_replicas_that_are_full_still_outvote_one_with_other_data(lab, bulky, altered):
    cluster = Cluster(lab, bulky, bulky, altered, config="[limits]\nstreams = 1")
    for daemon in cluster.daemons[:2]:
        read_batches(daemon.start_pull(**ENDLESS), 1)
    assert run(CLIENT, "pull", "default", server=cluster.address, connect_timeout=1).returncode == 1
    for daemon in cluster.daemons[:2]:
        daemon.stop()
    assert "only 1 of 3 replicas vouch" in run(CLIENT, "pull", "default", server=cluster.address).stderr


@pytest.mark.filterwarnings("ignore:.*replicas vouch")
def test_the_python_loader_fails_over(lab, bulky):
    cluster = Cluster(lab, bulky, bulky)
    expected = cluster.daemons[0].pull(values=False, batch_size=1, epochs=3)
    with shardfeed.Loader(server=cluster.address, batch_size=1) as loader, h5py.File(bulky) as file:
        taken = []
        for batch in (batch for _ in range(3) for batch in loader):
            assert (batch["x"][0] == file["x"][batch.ids[0]]).all()
            taken.append(batch.state)
            if len(taken) == 10:
                next(daemon for daemon in cluster.daemons if running(daemon)).stop(signal.SIGKILL)
    assert taken == [batch.state for batch in expected]


def test_random_access_by_a_name_keeps_to_its_data(lab, bulky, altered):
    daemon = lab.serve(bulky)
    with shardfeed.Dataset(server=daemon.address.replace("127.0.0.1", "localhost")) as dataset:
        assert dataset[-1]["x"].shape == (2**18,)
        daemon.stop()
        lab.serve(altered, listen=daemon.address)
        with pytest.raises(shardfeed.Error, match="other data"):
            dataset[-1]


def test_two_replicas_that_differ_are_an_error_unless_a_state_decides(lab, bulky, altered):
    cluster = Cluster(lab, bulky, altered)
    assert "neither is in the majority" in error_line(run(CLIENT, "pull", "default", server=cluster.address))
    first, *rest = cluster.daemons[1].pull(values=False, batch_size=8)
    for job in ("a", "b"):
        assert (
            cluster.daemons[0].pull(values=False, server=cluster.address, batch_size=8, resume=first.state, job=job)
            == rest
        )


def test_a_daemon_whose_fields_mean_something_else_is_not_used(lab, tmp_path, bulky):
    with h5py.File(bulky, "r+") as file:
        file["a"], file["b"] = range(96), range(96, 192)
    config = f'[dataset.default]\nfiles = ["{bulky}"]\nfields = {{{{ x = "x", label = "{{}}", other = "{{}}" }}}}'
    daemon = lab.serve(config=config.format("a", "b"))
    client = daemon.start_pull(**ENDLESS)
    read_batches(client, 1)
    daemon.stop()
    lab.serve(config=config.format("b", "a"), listen=daemon.address)
    assert "other data or fields" in client.communicate(timeout=PATIENCE)[1]


def test_a_replica_that_lacks_the_dataset_or_the_memory_is_passed_over_but_a_conflict_is_not(lab, bulky):
    daemons = [lab.serve(bulky, name="other"), lab.serve(bulky, memory="1M"), lab.serve(bulky)]
    address = ",".join(daemon.address for daemon in daemons)
    for job in ranks(3):
        read_batches(daemons[0].start_pull(server=address, **job), 1)
    assert len(running(daemons[2])) == 3
    assert "would overlap" in daemons[0].refusal(server=address, **ranks(3, seed=6)[0])
    assert "no dataset 'none'" in daemons[0].refusal("none", server=address)


def test_one_name_stands_for_all_its_addresses_as_they_come_and_go(lab, bulky, authority):
    host = Host(lab, "127.0.0.2 feed\n127.0.0.3 feed\n")
    tls = authority.issue("server", hosts="DNS:feed")

    def serve(last):
        return lab.serve(bulky, under=host.enter, listen=f"127.0.0.{last}:7", **tls)

    def command(*arguments, **options):
        return [*host.enter, *words(CLIENT, *arguments, server="feed:7", tls_ca=authority.path, **options)]

    daemons = [serve(2), serve(3)]
    clients = [lab.start(command("pull", "default", json=True, **job)) for job in ranks(2)]
    batches = [read_batches(client, 1) for client in clients]
    wait_until(lambda: {*re.findall(r" at 127.0.0.(\d):7", succeed(*command("status")))} == {"2", "3"}, "both serve")
    serve(4)
    host.hosts.write_text("127.0.0.4 feed\n")
    for daemon in daemons:
        daemon.stop()
    reference = lab.serve(bulky)
    for job, client, first in zip(ranks(2), clients, batches, strict=True):
        assert first + read_batches(client, 799) == reference.pull(values=False, steps=800, **job)


@pytest.mark.parametrize("is_noticed", [False, True])
def test_a_client_on_another_host_survives_a_cut_link(lab, bulky, is_noticed):
    here, there = linked_hosts(lab, "10.0.0")
    daemon = lab.serve(bulky, under=here.enter, listen="10.0.0.1:7", insecure=True, client_timeout_seconds=3)
    job = {"batch_size": 1, "epochs": 10}
    client = lab.start([*there.enter, *words(CLIENT, "pull", "default", server=daemon.address, json=True, **job)])
    batches = read_batches(client, 10)

    def status():
        return succeed(*here.enter, CLIENT, "status", server=daemon.address)

    assert "gRPC" in status()
    here.ip("link set near down")
    with ThreadPoolExecutor() as reader:  # The client may hold any number of batches, so the test awaits none.
        rest = reader.submit(client.stdout.readlines)
        wait_until(there.has_undelivered_bytes, "the client has run into the cut")
        if is_noticed:
            wait_until(lambda: "with 0 B reserved" in status(), "the daemon has dropped it")
        here.ip("link set near up")
    assert client.wait() == 0, client.stderr.read()
    batches += map(Batch, rest.result())
    assert batches == lab.serve(bulky).pull(values=False, **job)
