"""Errors, warnings, interruptions, and what a loader leaves behind."""

import gc
import os
import pickle
import signal
import subprocess
import threading

import numpy as np
import pytest

import shardfeed
from batches import checked, python, summary
from harness import PATIENCE, children_of, parent_of, wait_until, write
from service.site_kit import metrics
from shardfeed import Loader


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({"dataset": "other"}, (shardfeed.NotFoundError, LookupError)),
        ({"fields": "z"}, (shardfeed.NotFoundError, LookupError)),
        ({"batch_size": 0}, (shardfeed.InvalidArgumentError, ValueError)),
        ({"rank": 2, "world_size": 2}, (shardfeed.InvalidArgumentError, ValueError)),
        ({"shuffle": "random"}, (shardfeed.InvalidArgumentError, ValueError)),
        ({"resume": "sf1-cut"}, (shardfeed.InvalidArgumentError, ValueError)),
        ({"cast": "x=int8", "shuffle": "none"}, (shardfeed.OutOfRangeError, ValueError)),
        ({"window": "900", "batch_size": 2**30, "cast": "x=complex128", "positions": "x"}, (shardfeed.Error,)),
    ],
    ids=str,
)
def test_an_error_has_a_fitting_class_and_the_daemons_message(daemon, options, kinds):
    with pytest.raises(kinds[0]) as caught:
        list(Loader(**options))
    assert all(isinstance(pickle.loads(pickle.dumps(caught.value)), kind) for kind in kinds)
    in_flags = str(caught.value).replace("max_bad_samples", "--max-bad-samples")  # Each names the caller's setting.
    assert daemon.refusal(**options) == f"shardfeed: {in_flags}"


def test_errors_of_the_files_the_memory_and_the_connection(lab, rng):
    path = write(lab.folder / "data.h5", {"compression": "gzip", "chunks": (10, 1000)}, x=rng.random((1000, 1000)))
    with path.open("r+b") as file:
        file.seek(4_000_000)
        file.write(bytes(100))
    address = lab.serve(path, memory="4M").address
    with pytest.raises(shardfeed.DataLossError, match=r"data\.h5"):
        list(Loader(server=address, shuffle=False, batch_size=10))
    with pytest.raises(shardfeed.ResourceExhaustedError, match="raise --memory"):
        list(Loader(server=address, batch_size=1000))
    with pytest.raises(ConnectionError, match="no server answers"):
        len(Loader(server=f"unix:{lab.folder}/nobody", connect_timeout=0.1))


def test_a_state_that_does_not_fit_is_refused_when_it_is_loaded(daemon):
    loader = Loader(seed=1)
    with pytest.raises(shardfeed.MismatchError, match="seed 1 but its state has 2"):
        loader.load_state_dict(Loader(seed=2).state_dict())
    for wrong in ({"_num_yielded": 3}, {"state": ""}, "sf1-text"):
        with pytest.raises(ValueError, match="not a shardfeed loader's state"):
            loader.load_state_dict(wrong)
    loader.load_state_dict({})
    assert summary(loader) == summary(daemon.pull(seed=1))


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"batchsize": 3}, TypeError, "the nearest is 'batch_size'"),
        ({"drop_last": True}, TypeError, 'tail="drop"'),
        ({"num_workers": 4}, ValueError, "one step in 4"),
        ({"batch_size": 2.5}, TypeError, "batch_size is 2.5"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"fields": []}, ValueError, "fields is empty"),
        ({"resume": ""}, ValueError, "resume is empty"),
        ({"slice": {"x": [True, False]}}, TypeError, "whole numbers"),
        ({"mask": {"x": "attention_mask"}}, TypeError, "a list of fields"),
        ({"transform": "flip"}, TypeError, "a function"),
        ({"dataset": ["a.h5"]}, TypeError, "the name that the daemon serves it under"),
    ],
    ids=str,
)
def test_a_wrong_keyword_is_refused_at_once(options, kind, text):
    with pytest.raises(kind, match=text):
        Loader(**options)


def test_the_daemons_warnings_are_pythons(daemon):
    with pytest.warns(shardfeed.ShardfeedWarning, match="mixes poorly"):
        list(Loader(shuffle_bytes=4096))


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_a_restart_of_the_daemon_loses_no_batch_and_spoils_none_that_is_held(lab, daemon, shards, transport):
    expected = summary(daemon.pull(batch_size=2))
    batches = iter(Loader(batch_size=2, transport=transport))
    held = [next(batches) for _ in range(3)]
    daemon.stop(signal.SIGKILL)
    lab.serve(shards, listen=daemon.address)
    assert checked([*held, *batches]) == expected


def test_an_outage_does_not_count_while_the_trainer_has_a_full_prefetch(lab):
    path = write(lab.folder / "a.h5", x=np.zeros((30, 1 << 20), "int32"))
    daemon = lab.serve(path, metrics="127.0.0.1:0")
    batches = iter(Loader(server=daemon.address, batch_size=1, retry_timeout=1))
    ids = list(next(batches).ids)
    wait_until(lambda: metrics(daemon)['shardfeed_samples_total{dataset="default"}'] >= 10, "it is far ahead")
    daemon.stop(signal.SIGKILL)
    with pytest.raises(shardfeed.UnavailableError):  # Which takes longer than the first would have waited.
        next(iter(Loader(server=daemon.address, connect_timeout=2)))
    lab.serve(path, listen=daemon.address)
    assert sorted(ids + [batch.ids[0] for batch in batches]) == list(range(30))


@pytest.mark.parametrize("options", [{}, {"worker_id": 1, "num_workers": 3}], ids=str)
def test_a_relay_that_is_killed_is_an_error_and_the_pass_can_go_on(daemon, options):
    others = children_of(os.getpid())
    batches = iter(Loader(batch_size=1, **options))
    held = [next(batches)]
    (relay,) = children_of(os.getpid()) - others
    os.kill(relay, signal.SIGKILL)
    with pytest.raises(shardfeed.Error, match="killed by signal 9"):
        held.extend(batches)
    assert checked([*held, *batches]) == summary(daemon.pull(batch_size=1, **options))


@pytest.mark.parametrize("transform", ["None", "dict"])
def test_ctrl_c_ends_a_wait_and_the_pass_can_go_on(lab, daemon, transform):
    code = f"""
        import os, pathlib, signal, time, shardfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        batches = iter(shardfeed.Loader(batch_size=1, transform={transform}))
        steps = [next(batches).step]
        os.kill({daemon.process.pid}, signal.SIGSTOP)
        while ") T " not in pathlib.Path("/proc/{daemon.process.pid}/stat").read_text():
            time.sleep(0.01)

        def interrupt_a_wait(_, frame):
            if frame.f_code.co_name in ("_fill", "wait"):
                os.killpg(0, signal.SIGINT)  # The whole group, as a terminal does.
            else:
                signal.setitimer(signal.ITIMER_REAL, 0.5)

        signal.signal(signal.SIGALRM, interrupt_a_wait)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            for batch in batches:
                steps.append(batch.step)
                signal.setitimer(signal.ITIMER_REAL, 0.5)
        except KeyboardInterrupt:
            print("interrupted")
        os.kill({daemon.process.pid}, signal.SIGCONT)
        print(steps + [batch.step for batch in batches] == list(range(1000)))
    """
    process = lab.start(python(code), env={"SHARDFEED_SERVER": daemon.address}, start_new_session=True)
    assert process.communicate(timeout=PATIENCE) == ("interrupted\nTrue\n", "")


def belongings():
    return children_of(os.getpid()), sorted(os.listdir("/proc/self/fd")), threading.active_count()


@pytest.mark.parametrize("transport", ["auto", "grpc"])
@pytest.mark.parametrize("transform", [None, dict])
def test_no_process_descriptor_or_thread_outlives_its_loader(daemon, transport, transform):
    gc.collect()  # Or what earlier tests left may go meanwhile.
    before = belongings()
    loader = Loader(transport=transport, transform=transform)
    kept = [*loader, loader.dataset[[1, 2]], next(iter(loader))]
    list(loader)
    assert belongings() != before
    del loader
    assert belongings() == before

    with Loader(transport=transport, transform=transform) as loader:
        batches = iter(loader)
        kept.append(next(batches))
    assert belongings() == before
    assert all(np.array_equal(batch["x"][:, 0], batch.ids) for batch in kept)


def test_relays_end_when_the_trainer_is_killed_although_its_forked_child_lives(lab, daemon):
    code = """
        import os, sys, shardfeed
        batches, dataset = iter(shardfeed.Loader()), shardfeed.Dataset()
        next(batches), dataset[0]
        if child := os.fork():
            print(child, flush=True)
        sys.stdin.read()
    """
    trainer = lab.start(python(code), env={"SHARDFEED_SERVER": daemon.address}, stdin=subprocess.PIPE)
    child = int(trainer.stdout.readline())
    relays = children_of(trainer.pid) - {child}
    assert len(relays) == 2
    trainer.kill()
    wait_until(lambda: not any(map(parent_of, relays)), "the relays have ended")
    assert parent_of(child) is not None
