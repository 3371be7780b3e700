"""Epochs, states and transforms."""

import copy
import itertools
import logging
import pickle
import threading

import numpy as np
import pytest

import shardfeed
from batches import checked, summary
from harness import valid_ids, wait_until
from shardfeed import Loader


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_each_pass_is_the_next_epoch_of_pull(daemon, transport):
    options = {"batch_size": 24, "seed": 7, "rank": 1, "world_size": 3}
    loader = Loader(transport=transport, **options)
    assert len(loader) == 14
    assert [each for _ in range(3) for each in checked(loader)] == summary(daemon.pull(epochs=3, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"epoch": 4, "shuffle": "global", "tail": "drop"},
        {"shuffle_bytes": "200K", "lanes": 2, "rank": 2, "world_size": 4, "tail": "uneven"},
        {"skip_samples": 100, "max_samples": 77, "shuffle": "none"},
        {"worker_id": 1, "num_workers": 3, "epochs": 2},
        {"skip_steps": 5, "steps": 3},
        {"skip_steps": 5},
        {"max_samples": 2, "rank": 3, "world_size": 4, "tail": "uneven"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*mixes poorly")
def test_keywords_mean_what_the_flags_do(daemon, options):
    assert checked(Loader(**options)) == summary(daemon.pull(**options))


def test_one_stream_runs_through_the_epochs_and_counts_as_finished(daemon):
    with Loader(job="j", batch_size=100) as loader:
        assert len(loader) == 10
        assert daemon.job("j") is None
        for _ in range(3):
            list(loader)
    (stream,) = wait_until(lambda: [s for s in daemon.streams("j") if s["state"] != "STATE_RUNNING"], "it ends")
    assert (stream["state"], int(stream["samples"])) == ("STATE_FINISHED", 3000)
    assert stream["transport"] == "TRANSPORT_SHARED_MEMORY"


def test_a_loader_between_epochs_gives_way_to_another(daemon):
    first = Loader(job="j", batch_size=100)
    list(first)
    assert len(list(Loader(job="j", batch_size=500))) == 2
    assert summary(first) == summary(daemon.pull(batch_size=100, epoch=1))


def test_a_pass_that_yielded_moves_on_and_one_that_did_not_stays(daemon):
    loader = Loader()
    iter(loader)
    for epoch in range(3):
        for batch in loader:
            assert (batch.epoch, batch.step) == (epoch, 0)
            break
    assert len(loader) == 32


def test_set_epoch_picks_the_epoch(daemon):
    loader = Loader(batch_size=250)
    for epoch in (5, 5, 6, 2):
        passes = iter(loader)
        loader.sampler.set_epoch(epoch)
        assert summary(passes) == summary(daemon.pull(batch_size=250, epoch=epoch))
    assert next(iter(loader)).epoch == 3


def test_the_state_is_what_was_consumed_and_carries_the_settings_into_later_epochs(daemon):
    options = {"batch_size": 100, "seed": 9, "shuffle": "global"}
    expected = summary(daemon.pull(epochs=2, **options))
    loader = Loader(**options)
    states = [loader.state_dict()]
    for batch in loader:
        states.append(loader.state_dict())
        assert states[-1] == {"state": batch.state}
    for taken in (0, 3, 10):
        resumed = Loader(batch_size=100)
        resumed.load_state_dict(states[taken])
        assert resumed.state_dict() == states[taken]
        assert len(resumed) == 10
        assert (summary(resumed) + summary(resumed))[: 20 - taken] == expected[taken:]
    assert summary(Loader(batch_size=100, resume=states[3]["state"])) == expected[3:10]


def test_set_epoch_keeps_a_restored_position_once(daemon):
    expected = summary(daemon.pull(batch_size=100, epochs=3))
    loader = Loader(batch_size=100, resume=expected[13][-1])
    loader.set_epoch(1)
    assert summary(loader) == expected[14:20]
    loader.set_epoch(1)
    assert summary(loader) == expected[10:20]

    loader.load_state_dict({"state": expected[13][-1]})
    loader.set_epoch(0)
    assert summary(loader) == expected[:10]


def test_the_epoch_that_a_restored_state_ends_is_not_replayed(daemon):
    expected = summary(daemon.pull(batch_size=100, epochs=3))
    loader = Loader(batch_size=100)
    loader.load_state_dict({"state": expected[19][-1]})
    loader.set_epoch(1)
    assert loader.state_dict() == {"state": expected[19][-1]}
    assert list(loader) == []
    assert summary(loader) == expected[20:]


def test_a_remainder_with_no_step_is_an_empty_pass_and_moves_on(daemon):
    loader = Loader(batch_size=300, tail="drop", resume=daemon.pull(batch_size=100)[8].state)
    assert list(loader) == []
    assert summary(loader) == summary(daemon.pull(batch_size=300, tail="drop", epoch=1))


def test_a_state_resumes_on_another_world_size(daemon):
    before = [list(itertools.islice(Loader(rank=rank, world_size=3, batch_size=11), 9)) for rank in range(3)]
    after = [list(Loader(rank=rank, world_size=7, batch_size=5, resume=before[0][-1].state)) for rank in range(7)]
    assert sorted(valid_ids(itertools.chain(*before, *after))) == list(range(1000))
    assert len(set(map(len, after))) == 1


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_of_a_used_loader_goes_on_by_itself(daemon, clone):
    loader = Loader(batch_size=250)
    list(loader)
    other = clone(loader)
    other.set_epoch(7)
    assert [next(iter(each)).epoch for each in (loader, other)] == [1, 7]


def test_two_passes_over_one_loader_do_not_share_batches(daemon):
    loader = Loader(batch_size=100)
    pairs = list(zip(loader, loader, strict=True))
    assert summary(itertools.chain(*zip(*pairs, strict=True))) == summary(daemon.pull(batch_size=100, epochs=2))


def test_transforms_run_together_in_the_background_and_keep_order_and_state(daemon):
    second_is_done, threads = threading.Event(), set()

    def transform(batch):
        threads.add(threading.current_thread())
        assert batch.step != 0 or second_is_done.wait(60)
        if batch.step == 1:
            second_is_done.set()
        return {"double": 2 * batch["x"]}

    loader = Loader(batch_size=100, transform=transform)
    for epoch in range(2):
        for batch, expected in zip(loader, daemon.pull(batch_size=100, epoch=epoch), strict=True):
            assert summary([batch]) == summary([expected])
            np.testing.assert_array_equal(batch["double"], 2 * expected["x"])
            assert loader.state_dict() == {"state": expected.state}
    assert threading.current_thread() not in threads
    assert not any(thread.is_alive() for thread in threads)


def test_a_transform_may_return_a_tuple(daemon):
    loader = Loader(transform=lambda batch: (batch["y"], batch.state))
    _, state = next(iter(loader))
    assert loader.state_dict() == {"state": state}


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_a_transforms_error_comes_in_its_place_and_loses_no_batch(daemon, raised, seen):
    failures = [raised]

    def transform(batch):
        if batch.step == 3 and failures:
            raise failures.pop()
        return batch

    batches = iter(Loader(batch_size=100, transform=transform))
    first = [next(batches) for _ in range(3)]
    with pytest.raises(seen):
        next(batches)
    assert checked([*first, *batches]) == summary(daemon.pull(batch_size=100))


def test_seeds_depend_on_the_seed_the_epoch_and_the_id_alone(daemon):
    def seeds(batches):
        return {int(i): int(seed) for batch in batches for i, seed in zip(batch.ids, batch.seeds, strict=True)}

    loader = Loader(seed=7)
    first, second = seeds(loader), seeds(loader)
    assert len({*first.values(), *second.values(), *seeds(Loader(seed=8)).values()}) == 3000
    resumed = seeds(Loader(resume=daemon.pull(seed=7, epoch=1)[4].state, batch_size=9, rank=1, world_size=2))
    assert len(resumed) == 420
    assert resumed.items() <= second.items()

    def mix(number):
        number = (number + 0x9E3779B97F4A7C15) % 2**64
        number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        number = (number ^ number >> 27) * 0x94D049BB133111EB % 2**64
        return number ^ number >> 31

    assert second == {i: mix(mix(mix(7) ^ 1) ^ mix(i)) >> 1 for i in range(1000)}


@pytest.mark.parametrize(
    ("variables", "options", "expected", "source"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2"}, {"rank": 2, "world_size": 5}, (2, 5), "the arguments"),
        ({"RANK": "1", "WORLD_SIZE": "2"}, {"world_size": 1}, (0, 1), "the arguments"),
        ({"RANK": "1", "WORLD_SIZE": "2", "SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4"}, {}, (1, 2), "RANK"),
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4"}, {}, (3, 4), "SLURM_PROCID"),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, {}, (0, 1), "default"),
    ],
)
def test_the_rank_is_found_at_first_use_and_logged(daemon, monkeypatch, caplog, variables, options, expected, source):
    loader = Loader(**options)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with caplog.at_level(logging.INFO, "shardfeed"):
        assert summary(loader) == summary(daemon.pull(rank=expected[0], world_size=expected[1]))
    (message,) = caplog.messages
    assert message.startswith(f"rank {expected[0]} of {expected[1]}, from ")
    assert source in message


def test_pickling_fixes_the_rank_unless_no_launcher_has_set_one(monkeypatch):
    def place(rank):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "4")

    early = pickle.dumps(Loader())
    place(1)
    late = pickle.dumps(Loader())
    place(2)
    assert [pickle.loads(each).rank for each in (early, late)] == [2, 1]


def test_a_world_size_with_no_rank_is_refused(monkeypatch):
    with pytest.raises(shardfeed.InvalidArgumentError, match="give rank too"):
        len(Loader(world_size=4))
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(shardfeed.InvalidArgumentError, match="RANK is not set"):
        len(Loader())


@pytest.mark.parametrize("skipped", [2, 10, 11])
def test_skipped_steps_count_in_the_state(daemon, skipped):
    expected = daemon.pull(batch_size=100)[min(skipped, 10) - 1].state
    assert Loader(batch_size=100, skip_steps=skipped).state_dict() == {"state": expected}
