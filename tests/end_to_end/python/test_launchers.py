"""Each way of starting a job gives each sample once, in C++ and in Python."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
import time

import pytest

import shardfeed
from batches import python, summary
from harness import BUILD, CLIENT, PATIENCE, environment, free_port, need_program, run, succeed, valid_ids, wait_until

ROLL_CALL = BUILD / "tests" / "roll_call"
EVERY_SAMPLE = list(range(1000))

STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4"
ELASTIC = "WORLD_SIZE=4 TORCHELASTIC_RUN_ID=e MASTER_ADDR=a MASTER_PORT=1 TORCHELASTIC_RESTART_COUNT=2"
OPEN_MPI = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3"
# The variables, and the rank, world size and run id that they give.
CASES = [
    ("", 0, 1, ""),
    ("RANK=1 WORLD_SIZE=2", 1, 2, ""),
    ("WORLD_SIZE=1", 0, 1, ""),
    ("RANK=1 WORLD_SIZE=2 SHARDFEED_RUN_ID=mine", 1, 2, "mine"),
    (f"RANK=3 LOCAL_WORLD_SIZE=4 {ELASTIC}", 3, 4, "e/a:1/restart-2"),
    (f"RANK=3 LOCAL_WORLD_SIZE=2 {ELASTIC}", 3, 4, "e/a:1/size-4"),
    ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=1", 1, 2, ""),
    ("WORLD_SIZE=4 NODE_RANK=1 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", 3, 4, ""),
    (f"{OPEN_MPI} PMIX_NAMESPACE=81", 2, 3, "81"),
    (f"{OPEN_MPI} {STEP} SLURM_PROCID=1", 2, 3, ""),
    (f"{OPEN_MPI} RANK=4 WORLD_SIZE=6", 4, 6, ""),
    (f"{OPEN_MPI} WORLD_SIZE=3", 2, 3, ""),
    ("PMI_RANK=1 PMI_SIZE=3", 1, 3, ""),
    (f"PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 {STEP} SLURM_PROCID=2", 5, 8, ""),
    ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=3", 1, 3, ""),
    ("HOROVOD_RANK=1 HOROVOD_SIZE=3", 1, 3, ""),
    (f"{STEP} SLURM_PROCID=3 SLURM_RESTART_COUNT=1", 3, 4, "slurm-7.0/restart-1"),
    (f"{STEP} SLURM_PROCID=3 WORLD_SIZE=4", 3, 4, "slurm-7.0"),
    (f"{STEP} SLURM_PROCID=3 RANK=1 WORLD_SIZE=2", 1, 2, ""),
    ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", 0, 1, ""),
    (f"{STEP} SLURM_PROCID=0 SLURM_PTY_PORT=9", 0, 1, "slurm-7.0"),
    (f"{STEP} SLURM_PROCID=0 SLURM_PTY_PORT=9 PMI_RANK=0 PMI_SIZE=4", 0, 1, "slurm-7.0"),
    (f"{STEP} SLURM_PROCID=2 SLURM_PTY_PORT=9", 2, 4, "slurm-7.0"),
    ("JOB_COMPLETION_INDEX=2 WORLD_SIZE=3 LOCAL_RANK=0 HOSTNAME=train-a-2", 2, 3, "train-a"),
]
REFUSED = [
    ("WORLD_SIZE=4", "RANK is not set, though WORLD_SIZE is"),
    (f"WORLD_SIZE=8 {STEP} SLURM_PROCID=1", "RANK is not set"),
    ("WORLD_SIZE=4 NODE_RANK=1 LOCAL_RANK=1", "RANK is not set"),
    ("OMPI_COMM_WORLD_RANK=two OMPI_COMM_WORLD_SIZE=3", "the variable OMPI_COMM_WORLD_RANK"),
]
FIRST_BATCH = """
import shardfeed
loader = shardfeed.Loader(job="python", steps=1)
print("place", loader.rank, loader.world_size, *next(iter(loader)).ids)
"""


def variables(text):
    return dict(word.split("=") for word in text.split())


def test_one_table_places_cpp_and_python_alike(daemon):
    for number, (text, rank, world_size, run_id) in enumerate(CASES):
        (expected,) = daemon.pull(steps=1, rank=rank, world_size=world_size)
        assert daemon.pull(steps=1, job=f"cpp-{number}", env=variables(text)) == [expected], text
        script = python(FIRST_BATCH.replace('"python"', f'"python-{number}"'))
        said = succeed(*script, env={"SHARDFEED_SERVER": daemon.address, **variables(text)})
        assert said.split()[1:] == list(map(str, [rank, world_size, *expected.ids])), text
        assert [daemon.job(f"{each}-{number}").get("run", "") for each in ("cpp", "python")] == [run_id] * 2, text


@pytest.mark.parametrize(("text", "cause"), REFUSED)
def test_variables_that_give_no_place_are_refused_unless_it_is_given(daemon, text, cause):
    assert cause in daemon.refusal(env=variables(text))
    assert cause in run(*python(FIRST_BATCH), env=variables(text)).stderr
    assert daemon.pull(rank=0, world_size=1, env=variables(text)) == daemon.pull()


def test_an_indexed_job_with_no_size_is_warned_and_can_be_given_one(daemon, monkeypatch):
    index = {"JOB_COMPLETION_INDEX": "1"}
    assert "reads all the data" in daemon.command("pull", "default", env=index).stderr
    assert "warning" not in daemon.command("pull", "default", world_size=1, env=index).stderr
    assert daemon.pull(world_size=3, env=index) == daemon.pull(rank=1, world_size=3)
    monkeypatch.setenv("JOB_COMPLETION_INDEX", "1")
    with pytest.warns(shardfeed.ShardfeedWarning, match="reads all the data"):
        assert shardfeed.Loader().world_size == 1
    assert summary(shardfeed.Loader(world_size=3)) == summary(daemon.pull(rank=1, world_size=3))


@pytest.mark.parametrize(("flags", "has_terminal", "world_size"), [("-ic", True, 1), ("-c", True, 4), ("-c", False, 4)])
def test_slurms_shell_is_told_from_a_task_that_has_or_inherits_a_terminal(daemon, flags, has_terminal, world_size):
    """`srun --pty bash`, `srun --pty PROGRAM`, and an srun from the first."""
    commands = [python(FIRST_BATCH), [CLIENT, "pull", "default", "--steps=1", "--json"]]
    script = "; ".join(["export SLURM_TASK_PID=$$", *(shlex.join(map(str, each)) for each in commands), "true"])
    ours, theirs = pty.openpty()
    task = environment(SHARDFEED_SERVER=daemon.address, **variables(f"{STEP} SLURM_PROCID=0 SLURM_PTY_PORT=9"))
    try:
        command = ["setsid", "--wait", *["--ctty"] * has_terminal, "bash", "--norc", flags, script]
        said = subprocess.check_output(command, stdin=theirs, stderr=theirs, env=task, text=True, timeout=PATIENCE)
    finally:
        os.close(ours)
        os.close(theirs)
    place, batch = said.splitlines()
    assert place.split()[1:3] == ["0", str(world_size)]
    assert json.loads(batch)["ids"] == daemon.pull(steps=1, rank=0, world_size=world_size)[0].ids


WRITE_IDS = """
import json, pathlib, sys, shardfeed
loader = shardfeed.Loader(job="python")
ids = [int(i) for batch in loader for i in batch.ids[: batch.valid]]
pathlib.Path(sys.argv[1], f"rank-{loader.rank}").write_text(json.dumps(ids))
"""


def assert_each_once(folder, gathered, ranks):
    in_cpp = [list(map(int, line.split())) for line in re.findall(r"gathered:(.*)", gathered)]
    assert in_cpp == [json.loads(path.read_text()) for path in sorted(folder.glob("rank-*"))]
    assert (len(in_cpp), sorted(i for ids in in_cpp for i in ids)) == (ranks, EVERY_SAMPLE)


def test_mpirun(daemon, tmp_path):
    command = [need_program("mpirun"), "--allow-run-as-root", "--oversubscribe", "--host", "localhost:3", "-n", 3]
    command += ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm_rsh_agent", "false"]
    server = {"SHARDFEED_SERVER": daemon.address}
    succeed(*command, *python(WRITE_IDS, tmp_path), env=server)
    assert_each_once(tmp_path, succeed(*command, ROLL_CALL, env=server), 3)
    runs = [daemon.job(name)["run"] for name in ("python", "roll-call")]
    assert "" != runs[0] != runs[1]


def test_torchruns_agents_form_a_group_again_though_they_count_other_restarts(daemon, lab, tmp_path):
    """The first node's rank fails while the second's waits for it, so only the first counts a restart."""
    script = f"""
        echo $TORCHELASTIC_RESTART_COUNT > {tmp_path}/restarts-$NODE
        if [ $NODE = 0 ] && [ $TORCHELASTIC_RESTART_COUNT = 0 ]; then exit 1; fi
        {ROLL_CALL} && exec {shlex.join(python(WRITE_IDS, tmp_path))}"""
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--max-restarts=1"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--local-addr=127.0.0.1"]
    command += ["--rdzv-id=elastic", "--monitor-interval=0.1", "--no-python"]
    own = {"SHARDFEED_SERVER": daemon.address, "SHARDFEED_HOST": "127.0.0.1", "TMPDIR": str(tmp_path)}
    agents = [
        lab.start([*command, "sh", "-c", script], {"NODE": str(node), **own}, subprocess.STDOUT) for node in range(2)
    ]
    said = "".join(agent.communicate(timeout=3 * PATIENCE)[0] for agent in agents)
    assert [agent.returncode for agent in agents] == [0, 0], said
    assert [(tmp_path / f"restarts-{node}").read_text() for node in range(2)] == ["1\n", "0\n"]
    assert_each_once(tmp_path, said, 2)
    assert len(daemon.streams("python")) == 2


@pytest.mark.parametrize("is_first", [True, False])
def test_a_rank_of_an_earlier_attempt_never_joins_the_next(daemon, lab, tmp_path, is_first):
    def start(rank, age):
        folder = tmp_path / f"{rank}-{lab.started}"
        folder.mkdir()
        os.utime(folder, (time.time() - age,) * 2)
        own = variables(f"{ELASTIC} WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 RANK={rank} SHARDFEED_HOST=127.0.0.1")
        own |= {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_ERROR_FILE": str(folder / "error.json")}
        return lab.start([ROLL_CALL], {"SHARDFEED_SERVER": daemon.address, **own})

    def waiting(rank, age):
        """Of two that are alike, one is refused once the other waits."""
        twins = [start(rank, age), start(rank, age)]
        wait_until(lambda: "already joined" in daemon.log and any(each.poll() for each in twins), "one is refused")
        return next(each for each in twins if each.poll() is None)

    stale, fresh = (waiting(1, 60), start(0, 0)) if is_first else reversed((waiting(0, 0), start(1, 60)))
    assert "rank 1 is of an earlier attempt" in stale.communicate(timeout=PATIENCE)[1]
    assert start(1, 0).wait(PATIENCE) == 0
    assert fresh.communicate(timeout=PATIENCE)[0].count("gathered:") == 2


def test_ranks_are_warned_of_those_that_never_connect(lab, shards, tmp_path):
    daemon = lab.serve(shards, client_timeout_seconds=3)

    def start(job, text, **options):
        log = tmp_path / f"{job}-{lab.started}"
        own = {"SHARDFEED_SERVER": daemon.address, **variables(text)}
        with log.open("w") as file:
            lab.start([CLIENT, "pull", "default", f"--job={job}", "--epochs=1000000", *options.values()], own, file)
        return log

    quiet = [start("whole", f"RANK={rank} WORLD_SIZE=2") for rank in range(2)]
    quiet.append(start("daemon-on-each-node", "RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=1"))
    quiet.append(start("replicas", "RANK=0 WORLD_SIZE=4", server=f"--server={daemon.address},127.0.0.1:{free_port()}"))
    wait_until(lambda: daemon.job("replicas") and daemon.job("daemon-on-each-node"), "they have begun")
    on_node = start("half-a-node", "RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2")
    warned = [start("part", f"RANK={rank} WORLD_SIZE=5") for rank in (0, 3)]
    for log, text in [(on_node, "1 of this host's 2 ranks"), *((each, "ranks 1, 2, 4 of 5") for each in warned)]:
        wait_until(lambda log=log, text=text: f"{text} did not connect" in log.read_text(), "it is warned")
    assert ["did not connect" in log.read_text() for log in quiet] == [False] * 4


def test_a_resumed_run_ends_with_its_last_epoch(daemon):
    for options in ({"batch_size": 400}, {"batch_size": 400, "new_files": "next-epoch"}):
        whole = daemon.pull(epochs=3, **options)
        assert daemon.pull(last_epoch=2, **options) == whole
        for taken in (1, 3, 4, 8, 9):
            assert daemon.pull(resume=whole[taken - 1].state, last_epoch=2, **options) == whole[taken:]
    assert daemon.pull(epoch=5, last_epoch=2) == []
    assert summary(shardfeed.Loader(batch_size=400, resume=whole[3].state, last_epoch=2)) == summary(whole[4:])
    assert sorted(valid_ids(whole[6:])) == EVERY_SAMPLE
    assert "excludes" in daemon.command("pull", "default", epochs=2, last_epoch=1).stderr
