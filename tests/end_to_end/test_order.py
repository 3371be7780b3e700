"""The promises about order, through the real programs. tests/server/plan tries them on far more sizes."""

import shutil

import numpy as np
import pytest

from harness import assert_same, valid_ids, write

POOLS = {"shuffle_bytes": "64K"}  # Several pools on the shards.


def interleaved(ranks):
    """The ids in the order of their positions."""
    steps = zip(*ranks, strict=True)
    return [b.ids[i] for step in steps for i in range(len(step[0].ids)) for b in step if i < b.valid]


@pytest.mark.parametrize("shuffle", ["none", "global", "block"])
def test_ranks_and_workers_cover_each_epoch_once_in_equal_steps(lab, shards, shuffle):
    daemon = lab.serve(shards)
    job = {"world_size": 3, "num_workers": 2, "batch_size": 17, "epochs": 2, "shuffle": shuffle, "lanes": 3, **POOLS}
    ranks = [[b for worker in range(2) for b in daemon.pull(rank=rank, worker_id=worker, **job)] for rank in range(3)]
    for batches in ranks:
        assert sorted((b.epoch, b.step) for b in batches) == [(e, s) for e in range(2) for s in range(20)]
        assert sorted(b.state for b in batches) == sorted(b.state for b in ranks[0])
        for batch in batches:
            assert_same(batch["x"], (np.array(batch.ids)[:, None] * np.arange(1, 65)).astype("int32"))
            assert batch["y"].tolist() == [sample % 7 for sample in batch.ids]
    for epoch in range(2):
        assert sorted(valid_ids(b for batches in ranks for b in batches if b.epoch == epoch)) == list(range(1000))


def test_the_order_ignores_world_size_fields_place_and_memory(lab, shards):
    order = valid_ids(lab.serve(shards).pull(seed=5, **POOLS))
    assert order != sorted(order)
    copy = shutil.copytree(shards, lab.folder / "elsewhere", copy_function=shutil.copy)
    daemon = lab.serve(copy / "part-*.h5", memory="300K", cache_dir=lab.folder / "other-cache")

    def pull(**options):
        daemon.wait_until_idle()  # There is room for one stream.
        return daemon.pull(**options, **POOLS)

    assert interleaved([pull(seed=5, rank=r, world_size=4, batch_size=9, fields="y") for r in range(4)]) == order
    assert valid_ids(pull(seed=6)) != order
    assert valid_ids(pull(seed=5, epoch=1)) != order


def test_a_state_resumes_on_a_copy_with_another_world_size_and_batch_size(lab, shards):
    whole = lab.serve(shards).pull(seed=9, batch_size=30, epochs=2, **POOLS)
    copy = shutil.copytree(shards, lab.folder / "elsewhere", copy_function=shutil.copy)
    daemon = lab.serve(copy)
    ranks = [daemon.pull(resume=whole[10].state, rank=r, world_size=3, batch_size=7, epochs=2) for r in range(3)]
    assert interleaved(ranks) == valid_ids(whole[11:])
    assert ranks[0][0].step == 330 // 21


def test_resuming_decodes_nothing_that_it_skips(lab, shards):
    state = lab.serve(shards).pull(batch_size=50, **POOLS)[-2].state
    daemon = lab.serve(shards)
    assert len(daemon.pull(resume=state, batch_size=50)) == 1
    dataset = daemon.dataset()
    assert int(dataset["chunks_decoded"]) <= int(dataset["chunks"]) / 3


def test_tails(lab, shards):
    daemon = lab.serve(shards)

    def last_batches(tail):
        ranks = [daemon.pull(rank=r, world_size=3, batch_size=111, tail=tail, shuffle="none") for r in range(3)]
        return [(len(batches), batches[-1].ids[-1], batches[-1].valid) for batches in ranks]

    assert last_batches("pad") == [(4, 999, 1), (4, 0, 0), (4, 1, 0)]
    assert last_batches("drop") == [(3, 996, 111), (3, 997, 111), (3, 998, 111)]
    assert last_batches("uneven") == [(4, 999, 1), (3, 997, 111), (3, 998, 111)]
    assert "1,000" in daemon.refusal(batch_size=1001, tail="drop")


def test_fewer_samples_than_ranks_or_workers(lab):
    daemon = lab.serve(write(lab.folder / "a.h5", x=np.arange(2)))
    ranks = [daemon.pull(rank=rank, world_size=5) for rank in range(5)]
    assert [[(len(batch.ids), batch.valid) for batch in batches] for batches in ranks] == [[(1, 1)]] * 2 + [
        [(1, 0)]
    ] * 3
    assert daemon.pull(worker_id=3, num_workers=4) == []


def test_a_range_is_taken_before_shuffling(lab, shards):
    daemon = lab.serve(shards)
    ids = valid_ids(daemon.pull(skip_samples=290, max_samples=100, **POOLS))
    assert sorted(ids) == list(range(290, 390)) != ids
    assert sorted(valid_ids(daemon.pull(skip_samples=990, max_samples=100))) == list(range(990, 1000))


def test_the_rank_comes_from_torchrun_or_a_slurm_step(lab, shards):
    daemon = lab.serve(shards)
    second_of_four = daemon.pull(rank=1, world_size=4)
    torchrun = {"RANK": "1", "WORLD_SIZE": "4", "MASTER_ADDR": "node7", "MASTER_PORT": "29500"}
    assert daemon.pull(env=torchrun, job="a") == second_of_four
    assert daemon.job("a")["run"] == "node7:29500"
    assert daemon.pull(env={"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "4"}) == second_of_four
    assert daemon.pull(env={"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}) == daemon.pull()


def test_a_named_job_refuses_ranks_that_disagree(lab, shards):
    daemon = lab.serve(shards)
    job = {"job": "train", "world_size": 2, "epochs": 10**6}
    first = daemon.start_pull(rank=0, **job)
    line = first.stdout.readline()
    for setting, name in [
        ({"seed": 1}, "seed 1"),
        ({"batch_size": 8}, "batch size 8"),
        ({"world_size": 3}, "world size 3"),
        ({"tail": "drop"}, "tail 'drop'"),
        ({"shuffle": "global"}, "shuffle 'global'"),
    ]:
        assert name in daemon.refusal(rank=1, **job | setting)
    # A tensor-parallel peer, another sample range and another run are no conflict.
    assert daemon.command("pull", "default", rank=0, steps=1, json=True, **job).stdout == line
    assert daemon.pull(rank=1, seed=1, max_samples=10, steps=1, **job)
    assert daemon.pull(rank=1, seed=1, steps=1, env={"MASTER_ADDR": "another"}, **job)


def test_unnamed_ranks_that_disagree_are_warned(lab, shards):
    daemon = lab.serve(shards)
    for rank in range(2):  # A sound run before it must not hide the fault.
        daemon.pull(rank=rank, world_size=2, seed=0)
    daemon.wait_until_idle()
    first = daemon.start_pull(rank=0, world_size=2, seed=0, epochs=10**6)
    first.stdout.readline()
    second_loader = daemon.command("pull", "default", rank=0, world_size=2, seed=7)
    assert (second_loader.returncode, second_loader.stderr) == (0, "")
    other_rank = daemon.command("pull", "default", rank=1, world_size=2, seed=1)
    assert other_rank.returncode == 0
    assert "warning: rank 1 has seed 1 but rank 0 has 0" in other_rank.stderr
