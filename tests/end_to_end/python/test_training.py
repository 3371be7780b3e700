"""Real training on CPUs: by hand, with Lightning, with Accelerate and with Hugging Face's Trainer."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import environment, free_port, write

TRAINERS = Path(__file__).with_name("trainers")
SAMPLES, HELD_OUT, EPOCHS = 203, 37, 3

# Of 13 steps on two ranks. Each trainer has then taken an optimizer step on the first six, and none on the seventh.
KILL_AT, STEPS_KEPT = [1, 7], 6


@dataclass
class Run:
    ranks: list
    checkpoint: Path | None

    def of_kind(self, kind, rank=0):
        return [line for line in self.ranks[rank] if line["kind"] == kind]

    def ids(self, epoch, steps=1000):
        batches = [batch for rank in range(len(self.ranks)) for batch in self.of_kind("batch", rank)]
        return [i for batch in batches if batch["epoch"] == epoch and batch["step"] < steps for i in batch["ids"]]

    @property
    def weights(self):
        return self.of_kind("weights")[0]["values"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(1)
    x = rng.standard_normal((SAMPLES + HELD_OUT, 4), "float32")
    label = x[:, :3].argmax(1)
    for number, rows in enumerate([slice(0, 150), slice(150, 153), slice(153, None)]):
        write(folder / f"part-{number}.h5", x=x[rows], label=label[rows])
    return folder, torch.tensor(x[SAMPLES:]), torch.tensor(label[SAMPLES:])


def launch_words(script, ranks, by_torchrun):
    if by_torchrun:
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--rdzv-backend=c10d"]
        return [*command, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script]
    if script.stem == "with_lightning":
        return [sys.executable, script, f"--devices={ranks}"]
    # It starts several processes only for GPUs, but the script keeps to the CPU.
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", f"--num_processes={ranks}"]
    return [*command, "--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}", script]


@pytest.fixture(scope="module", params=["plain", "with_accelerate", "with_lightning", "with_transformers"])
def train(request, data, tmp_path_factory):
    """The run that is never broken has its framework's own launcher, if there is one."""

    def run(ranks, resume=None, kill_at=None):
        out = tmp_path_factory.mktemp(request.param)
        by_torchrun = resume or kill_at or request.param == "plain"
        command = [*launch_words(TRAINERS / f"{request.param}.py", ranks, by_torchrun), data[0], out]
        command += [f"--resume={resume.checkpoint}"] if resume else []
        command += [f"--kill-at={kill_at}"] if kill_at else []
        variables = environment(XDG_CACHE_HOME=str(out / "cache"), GLOO_SOCKET_IFNAME="lo", HF_HUB_OFFLINE="1")
        with subprocess.Popen(
            command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as job:
            try:
                output, _ = job.communicate(timeout=300)
            finally:
                job.terminate()
        assert "SIGKILL" in output if kill_at else job.returncode == 0, output
        records = [list(map(json.loads, path.read_text().splitlines())) for path in sorted(out.glob("rank-*"))]
        assert len(records) == ranks
        return Run(records, next(out.glob("checkpoint*"), None))

    return run


@pytest.fixture(scope="module")
def unbroken(train):
    return train(2)


@pytest.fixture(scope="module")
def killed(train):
    return train(2, kill_at=KILL_AT)


def assert_validates_as_one_process_does(run, data, epochs):
    weights, (_, x, label) = {name: torch.tensor(values) for name, values in run.weights.items()}, data
    logits = torch.tanh(x @ weights["0.weight"].T + weights["0.bias"]) @ weights["2.weight"].T + weights["2.bias"]
    validations = run.of_kind("validation")
    assert [each["samples"] for each in validations if "extra" not in each] == [HELD_OUT] * epochs
    for last in validations[epochs - 1 :]:
        assert last["loss"] == pytest.approx(float(torch.nn.functional.cross_entropy(logits, label)), rel=1e-5)


def test_ranks_over_uneven_files_see_each_sample_once_and_validate_exactly(unbroken, data):
    assert [len(unbroken.of_kind("batch", rank)) for rank in range(2)] == [13 * EPOCHS] * 2
    for epoch in range(EPOCHS):
        assert sorted(unbroken.ids(epoch)) == list(range(SAMPLES))
    assert unbroken.ids(0) != unbroken.ids(1)
    assert unbroken.of_kind("length", 0) == unbroken.of_kind("length", 1)  # Or the ranks' schedules would differ.
    assert_validates_as_one_process_does(unbroken, data, EPOCHS)


def test_a_run_that_is_killed_and_resumed_ends_with_the_same_weights(train, unbroken, killed):
    resumed = train(2, resume=killed)
    first = resumed.of_kind("batch")[0]
    assert (first["epoch"], first["step"]) == (KILL_AT[0], STEPS_KEPT)
    assert resumed.weights == unbroken.weights


@pytest.mark.parametrize("ranks", [1, 3])
def test_other_ranks_see_each_remaining_sample_once(train, killed, data, ranks):
    resumed = train(ranks, resume=killed)
    assert resumed.ids(0) == []
    assert sorted(killed.ids(1, STEPS_KEPT) + resumed.ids(1)) == list(range(SAMPLES))
    assert sorted(resumed.ids(2)) == list(range(SAMPLES))
    assert_validates_as_one_process_does(resumed, data, EPOCHS - 1)
