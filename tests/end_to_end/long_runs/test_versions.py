"""A run reads one version of a dataset, whatever is added or reloaded meanwhile."""

import os
import shutil
import signal

import pytest

from growing import add_part, numbers_in, numbers_of, reload
from harness import CLIENT, Batch, error_line, free_port, wait_until, words

TWO = {"world_size": 2, "batch_size": 10}
MIXED = "[dataset.a]\nfiles = 'a'\n[dataset.b]\nfiles = 'b'\n[dataset.default]\nmix = { a = 1, b = 2 }"


@pytest.fixture
def data(lab):
    for number in (1, 2):
        add_part(lab.folder / "data", number)
    return lab.folder / "data"


def take(process, count=None):
    lines = process.stdout if count is None else (process.stdout.readline() for _ in range(count))
    return [Batch(line) for line in lines]


@pytest.mark.parametrize("job", ["train", None])
@pytest.mark.parametrize("places", [("rank", "world_size"), ("worker_id", "num_workers")])
def test_a_reload_between_two_starts_does_not_split_a_run(lab, data, job, places):
    daemon = lab.serve(data)
    first, second = ({places[0]: i, places[1]: 2, "job": job, "batch_size": 10} for i in range(2))
    early = daemon.pull(**first)
    add_part(data, 0)
    reload(daemon, 3)
    assert numbers_in(early, daemon.pull(**second)) == numbers_of(1, 2)
    assert "the run keeps its version, of 2 files, though the daemon's has 3" in daemon.log
    daemon.wait_until_idle()
    assert numbers_in(daemon.pull(**first), daemon.pull(**second)) == numbers_of(0, 1, 2)


def test_a_rank_that_is_an_epoch_ahead_holds_the_version_for_the_others(lab, data):
    daemon = lab.serve(data)
    ahead = daemon.pull(rank=0, job="j", epochs=2, **TWO)[10:]
    daemon.pull(rank=1, job="j", **TWO)
    add_part(data, 3)
    reload(daemon, 3)
    assert numbers_in(ahead, daemon.pull(rank=1, job="j", epoch=1, **TWO)) == numbers_of(1, 2)


def test_ranks_that_resume_two_versions_are_refused(lab, data):
    daemon = lab.serve(data)
    old = daemon.pull(steps=1)[0].state
    add_part(data, 3)
    reload(daemon, 3)
    new = daemon.pull(steps=1)[0].state
    daemon.pull(rank=0, job="j", resume=old, **TWO)
    assert "rank 1 of job 'j' has another version" in daemon.refusal(rank=1, job="j", resume=new, **TWO)


@pytest.mark.parametrize("clue", ["manifest", "name", "age"])
def test_a_new_daemon_finds_a_states_version_among_more_files(lab, data, clue):
    daemon = lab.serve(data)
    unbroken = daemon.pull(epochs=2)
    daemon.stop()
    for number in (0, 3) if clue != "name" else (3, 4):
        path = add_part(data, number)
        if clue != "age":
            os.utime(path, (0, 0))
    if clue != "manifest":
        shutil.rmtree(lab.cache)
    assert lab.serve(data).pull(resume=unbroken[2].state, epochs=2) == unbroken[3:]


@pytest.mark.parametrize("keeps_cache", [True, False])
def test_a_mixture_keeps_the_version_of_each_source(lab, keeps_cache):
    add_part(lab.folder / "a", 1), add_part(lab.folder / "b", 2)
    daemon = lab.serve(config=MIXED)
    expected = daemon.pull(rank=1, job="reference", **TWO)
    daemon.pull(rank=0, job="j", **TWO)
    add_part(lab.folder / "a", 3), add_part(lab.folder / "b", 4)
    reload(daemon, 2, "a"), reload(daemon, 2, "b")
    assert daemon.pull(rank=1, job="j", **TWO) == expected
    assert "remove --new-files" in daemon.refusal(new_files="next-epoch")
    daemon.stop()
    if not keeps_cache:
        shutil.rmtree(lab.cache)
    assert lab.serve(config=MIXED).pull(rank=1, resume=expected[3].state, **TWO) == expected[4:]


def test_a_stream_keeps_its_version_through_a_restart_on_more_files(lab, data):
    address = f"127.0.0.1:{free_port()}"
    daemon = lab.serve(data, listen=address)
    options = {"epochs": 400, "batch_size": 1, "transport": "grpc"}
    expected = [batch.ids for batch in daemon.pull(values=False, **{**options, "batch_size": 200})]
    client = daemon.start_pull(pipesize=4096, **options)
    batches = take(client, 5)
    daemon.stop(signal.SIGKILL)
    add_part(data, 0)
    again = lab.serve(data, listen=address)
    assert [batch.ids[0] for batch in batches + take(client)] == [sample for ids in expected for sample in ids]
    assert "keeps its version" in again.log


@pytest.mark.parametrize("reloaded", [[0], [1], [1, 2]])
def test_replicas_that_reload_at_different_moments_serve_one_version(lab, data, reloaded):
    daemons = [lab.serve(data, cache_dir=lab.folder / f"cache-{i}") for i in range(max(2, len(reloaded) + 1))]
    everywhere = {"server": ",".join(daemon.address for daemon in daemons), **TWO}
    early = daemons[0].pull(rank=0, job="begun", **everywhere)
    add_part(data, 3)
    for i in reloaded:
        reload(daemons[i], 3)
    assert numbers_in(early, daemons[0].pull(rank=1, job="begun", **everywhere)) == numbers_of(1, 2)
    fresh = [daemons[0].pull(rank=rank, job="new", **everywhere) for rank in range(2)]
    assert numbers_in(*fresh) in (numbers_of(1, 2), numbers_of(1, 2, 3))


def test_the_pin_outlives_the_replica_that_decided_it(lab, data):
    daemons = sorted((lab.serve(data) for _ in range(2)), key=lambda daemon: daemon.address)
    everywhere = {"server": ",".join(daemon.address for daemon in daemons), "job": "j", **TWO}
    early = daemons[0].pull(rank=0, **everywhere)
    daemons[0].stop(signal.SIGKILL)
    add_part(data, 3)
    reload(daemons[1], 3)
    assert numbers_in(early, daemons[1].pull(rank=1, **everywhere)) == numbers_of(1, 2)


def test_daemons_on_each_node_agree_at_the_rendezvous(lab, data):
    old = lab.serve(data)
    add_part(data, 3)
    new = lab.serve(data, cache_dir=lab.folder / "other")
    meeting = {"env": {"SHARDFEED_RENDEZVOUS": old.address}, **TWO}
    for job, first, second, parts in [("a", old, new, (1, 2)), ("b", new, old, (1, 2, 3))]:
        streams = first.pull(rank=0, job=job, **meeting), second.pull(rank=1, job=job, **meeting)
        assert numbers_in(*streams) == numbers_of(*parts)


def test_all_ranks_take_up_new_files_at_one_epoch(lab, data):
    daemon = lab.serve(data)
    options = {"new_files": "next-epoch", "job": "j", "values": True, "epochs": 40, "pipesize": 4096, **TWO}
    clients = [daemon.start_pull(rank=rank, **options) for rank in range(2)]
    ahead = take(clients[0], 50)
    add_part(data, 3)
    reload(daemon, 3)
    streams = [ahead + take(clients[0]), take(clients[1])]
    assert [batch.state for batch in streams[0]] == [batch.state for batch in streams[1]]
    epochs = [numbers_in(*([each for each in stream if each.epoch == e] for stream in streams)) for e in range(40)]
    change = epochs.index(numbers_of(1, 2, 3))
    assert epochs == [numbers_of(1, 2)] * change + [numbers_of(1, 2, 3)] * (40 - change)
    assert change >= 5


def test_with_new_files_workers_and_limits_act_as_without(lab, data):
    daemon = lab.serve(data)
    options = {"epochs": 4, "batch_size": 30, "num_workers": 3, "worker_id": 1, "skip_steps": 8, "steps": 5, "seed": 2}
    assert daemon.pull(new_files="next-epoch", **options) == daemon.pull(**options)


def test_a_state_takes_new_files_only_from_an_epochs_start(lab, data):
    daemon = lab.serve(data)
    first = daemon.pull(seed=5)
    add_part(data, 3)
    reload(daemon, 3)
    later = daemon.pull(seed=5, epoch=1)
    assert daemon.pull(resume=first[2].state, new_files="next-epoch", epochs=2) == first[3:] + later
    assert daemon.pull(resume=first[-1].state, new_files="next-epoch") == later
    assert numbers_in(daemon.pull(resume=first[-1].state)) == numbers_of(1, 2)


@pytest.mark.parametrize("change", ["data", "settings"])
def test_on_change_starts_the_next_epoch_and_says_so(lab, data, change):
    daemon = lab.serve(data)
    batches = daemon.pull(seed=5)
    assert daemon.pull(resume=batches[2].state, on_change="next-epoch") == batches[3:]
    options = {"window": 2} if change == "settings" else {}
    if change == "data":
        add_part(data, 2, rows=90), add_part(data, 3)
        reload(daemon, 3)
    for state in batches[2].state, batches[-1].state:
        assert error_line(daemon.command("pull", "default", resume=state, **options)).endswith("--on-change next-epoch")
        assert daemon.pull(resume=state, on_change="next-epoch", **options) == daemon.pull(seed=5, epoch=1, **options)
    said = daemon.command("pull", "default", resume=batches[2].state, on_change="next-epoch", **options).stderr
    assert said.count("so epoch 1 starts afresh, and the rest of the last is left out") == 1


def test_a_late_rank_is_not_given_other_files_when_its_runs_are_gone(lab, data):
    daemon = lab.serve(data)
    daemon.pull(rank=0, job="j", **TWO)
    add_part(data, 2, rows=90), add_part(data, 3)
    reload(daemon, 3)
    assert "other data here than the run began with" in daemon.refusal(rank=1, job="j", **TWO)
    assert len(numbers_in(*(daemon.pull(rank=rank, job="j", **TWO) for rank in range(2)))) == 290


def test_a_rescan_takes_files_once_they_are_whole(lab):
    (lab.folder / "a.jsonl").write_text('{"n": 1}\n')
    daemon = lab.serve(config="[dataset.default]\nfiles = '*.jsonl'\nrescan_seconds = 1")
    (lab.folder / "cut.jsonl").write_text('{"n": 2}\n{"n"')
    with (lab.folder / "open.jsonl").open("w") as unfinished:
        print('{"n": 4}', file=unfinished, flush=True)
        (lab.folder / "whole.jsonl").write_text('{"n": 6}\n')
        wait_until(lambda: daemon.dataset()["files"] == "2", "it has the whole file")
        assert numbers_in(daemon.pull()) == [1, 6]
        assert daemon.dataset()["files_left_out"] == "2"
        assert "leaves out 2 files for now, such as" in daemon.command("pull", "default").stderr
        print('{"n": 5}', file=unfinished)
    with (lab.folder / "cut.jsonl").open("a") as file:
        print(": 3}", file=file)
    wait_until(lambda: daemon.dataset()["files"] == "4", "it has all")
    assert numbers_in(daemon.pull()) == [1, 2, 3, 4, 5, 6]
    assert "warnings" not in daemon.dataset()


def test_a_fraction_warns_when_its_dataset_has_changed(lab, data):
    config = "[dataset.default]\nfiles = 'data'\nsubsets.a = { fraction = 0.1 }\nsubsets.b = { except = 'a' }"
    daemon = lab.serve(config=config)
    assert daemon.command("pull", "default", subset="a").stderr == ""
    daemon.stop()
    add_part(data, 3)
    daemon = lab.serve(config=config)
    assert "the fraction 'b' holds other samples" in daemon.command("pull", "default", subset="b").stderr
    assert daemon.command("pull", "default").stderr == ""


def test_on_change_does_not_put_a_late_rank_on_other_files(lab, data):
    daemon = lab.serve(data)
    options = {"job": "j", "on_change": "next-epoch", **TWO}
    daemon.pull(rank=0, **options)
    add_part(data, 2, rows=90), add_part(data, 3)
    reload(daemon, 3)
    assert "since another rank began epoch 0" in daemon.refusal(rank=1, **options)
    assert len(numbers_in(*(daemon.pull(rank=rank, **options) for rank in range(2)))) == 290


def test_a_rank_waits_for_a_rendezvous_that_starts_late(lab, data):
    address = f"127.0.0.1:{free_port()}"
    own, meeting = lab.serve(data), {"SHARDFEED_RENDEZVOUS": address}
    assert "rendezvous" in own.refusal(rank=1, job="j", env=meeting, retry_timeout=0.5, **TWO)
    early = lab.start(
        words(CLIENT, "pull", "default", values=True, server=own.address, rank=1, job="j", **TWO), meeting
    )
    add_part(data, 3)
    late = lab.serve(data, listen=address, cache_dir=lab.folder / "other")
    second = take(early)
    assert numbers_in(second, late.pull(rank=0, job="j", env=meeting, **TWO)) == numbers_of(1, 2)


def test_loaders_of_two_ranges_each_keep_their_pin(lab, data):
    daemon = lab.serve(data)
    ranges = [{"max_samples": 20, "job": "j", **TWO}, {"skip_samples": 20, "job": "j", **TWO}]
    early = [daemon.pull(rank=0, **each) for each in ranges]
    add_part(data, 0)
    reload(daemon, 3)
    assert numbers_in(*early, *(daemon.pull(rank=1, **each) for each in ranges)) == numbers_of(1, 2)


def test_new_files_do_not_hide_a_change_of_settings(lab, data):
    daemon = lab.serve(data)
    state = daemon.pull(where="n < 1050")[-1].state
    add_part(data, 3)
    reload(daemon, 3)
    assert "another subset" in daemon.refusal(resume=state, new_files="next-epoch")
    lenient = {"resume": state, "on_change": "next-epoch"}
    assert "epoch 1 takes the newest" in daemon.command("pull", "default", where="n < 1050", **lenient).stderr
    assert "another subset" in daemon.command("pull", "default", **lenient).stderr


def test_a_rescan_never_pairs_the_wrong_files(lab):
    for name in ("x1", "x2", "x3", "y1", "y2", "y3"):
        (lab.folder / f"{name}.jsonl").write_text(f'{{"n": {name[1]}}}\n' if name not in ("x2", "y3") else '{"n"')
    fields = "".join(f"fields.{each} = {{ files = '{each}*.jsonl', path = 'n' }}\n" for each in "xy")
    assert "files go in pairs" in lab.refusal(config=f"[dataset.default]\nrescan_seconds = 1\n{fields}")
