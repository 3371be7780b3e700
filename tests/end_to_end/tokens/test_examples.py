"""The examples that train language models."""

import os
import re
import signal
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

from harness import CLIENT, PATIENCE, ROOT, children_of, parent_of, wait_until, words
from texts import conversations, documents, write_lines

STEPS = 30


def pretraining(folder, small):
    for name, most in ("web", 6), ("code", 2):
        pq.write_table(pa.table({"text": documents(200, name, most)}), folder / f"{name}.parquet")
    sources = {"web": folder / "web.parquet", "code": folder / "code.parquet"}
    return words(ROOT / "client/examples/pretrain.py", tokenizer=small.folder, **sources)


def chat(folder, small):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(small), **sizes)).save_pretrained(
        folder / "model"
    )
    small.save_pretrained(folder / "model")
    data = write_lines(folder / "chats.jsonl", messages=conversations(120))
    return words(ROOT / "client/examples/finetune_chat.py", data, model=folder / "model", rate=1e-2, length=128)


def losses_in(output):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+): loss (\S+)", output)}


@pytest.mark.parametrize("example", [pretraining, chat])
def test_killed_on_two_ranks_and_resumed_on_three_it_has_an_unbroken_runs_losses(lab, small, example):
    program = [sys.executable, *example(lab.folder, small), "--save-every=4"]

    def start(ranks, out):
        launcher = words(CLIENT, "launch", f"--ranks={ranks}", "--output=rank0", "--") if ranks > 1 else []
        env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(lab.cache)}
        return lab.start([*launcher, *program, *words(out=lab.folder / out, steps=STEPS)], env)

    def finish(process):
        output, errors = process.communicate(timeout=3 * PATIENCE)
        assert process.returncode == 0, errors
        return losses_in(output)

    unbroken = finish(start(1, "unbroken"))
    assert unbroken[STEPS] < 0.8 * unbroken[1]

    killed, lines = start(2, "broken"), ""
    while 6 not in losses_in(lines):
        lines += (line := killed.stdout.readline())
        assert line, killed.stderr.read()
    ranks = children_of(killed.pid)
    for rank in ranks:
        os.kill(rank, signal.SIGKILL)
    wait_until(lambda: not any(map(parent_of, ranks)), "the ranks have ended")

    resumed = finish(start(3, "broken"))
    assert 4 < min(resumed) < STEPS
    assert max(resumed) == STEPS
    for step, loss in [*losses_in(lines).items(), *resumed.items()]:
        assert loss == pytest.approx(unbroken[step], abs=2e-3), step
