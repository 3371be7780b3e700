"""Whatever the data or the request, the daemon's own memory stays within --memory and 150 MiB."""

import json
import os
import re
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import CLIENT, PATIENCE, children_of, valid_ids, words, write

pytestmark = pytest.mark.unsanitized
MIB = 2**20


@contextmanager
def within(daemon, mebibytes):
    """Watches its memory, without the pages of mapped files."""
    sizes, done = [], threading.Event()

    def watch():
        while not (sizes and done.wait(0.005)):
            status = Path(f"/proc/{daemon.process.pid}/status").read_text()
            sizes.append(1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield daemon
    finally:
        done.set()
        watcher.join()
    assert max(sizes) / MIB <= mebibytes + 150


def pull_at_once(daemon, streams, dataset="default", **options):
    command = words(CLIENT, "pull", dataset, server=daemon.address, world_size=streams, **options)
    clients = [daemon.lab.start(command + words(rank=rank)) for rank in range(streams)]
    for client in clients:
        assert client.wait(PATIENCE) == 0, client.stderr.read()


@pytest.mark.parametrize("threads", [2, 16])
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_one_very_long_text_waits_for_room_and_the_rest_do_not_pay_for_it(lab, name, threads):
    texts = [f"text {i}" for i in range(20_000)]
    texts[12_345] = "x" * 20 * MIB
    if name == "a.jsonl":
        (lab.folder / name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    else:
        pq.write_table(pa.table({"text": texts}), lab.folder / name, row_group_size=1000)
    with within(lab.serve(lab.folder / name, memory="192M", threads=threads), 192) as daemon:
        batches = daemon.pull(batch_size=256)
        pull_at_once(daemon, 4, batch_size=256, epochs=2)
    assert sorted(valid_ids(batches)) == list(range(20_000))
    assert all(batch["text"].tolist() == [texts[i].encode() for i in batch.ids] for batch in batches)


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_several_huge_lines_are_not_held_at_once_while_they_are_indexed(lab, ending):
    (folder := lab.folder / "huge").mkdir()
    text = 'a "quoted" word\n' * (6 * MIB)
    row = json.dumps({"id": 1, "text": text}) if ending == "jsonl" else 'id,text\n1,"' + text.replace('"', '""') + '"'
    (folder / f"0.{ending}").write_text(row + "\n")
    for number in range(1, 4):
        os.link(folder / f"0.{ending}", folder / f"{number}.{ending}")
    with within(lab.launch(folder, memory="16M", threads=4), 16) as daemon:
        assert daemon.wait_until_ready().everything(fields="id")["id"].tolist() == [1] * 4
    (batch,) = lab.serve(folder / f"0.{ending}").pull(batch_size=1)
    assert batch["text"].tolist() == [text.encode()]


def test_a_row_group_that_can_never_fit_is_not_blamed_on_the_shuffle(lab):
    pq.write_table(pa.table({"x": np.zeros(20 * MIB)}), lab.folder / "a.parquet", row_group_size=20 * MIB)
    error = lab.serve(lab.folder / "a.parquet", memory="64M").refusal()
    assert "store the data in smaller pieces" in error
    assert "--shuffle-bytes" not in error


def test_a_batch_that_can_never_fit_is_refused_when_it_comes(lab):
    rows = [[1] * 3] * 5000 + [[1] * 500_000]
    (lab.folder / "a.jsonl").write_text("".join(f"{row}\n" for row in rows))
    with within(lab.serve(lab.folder / "a.jsonl", memory="64M"), 64) as daemon:
        assert "a very long sample needs at least" in daemon.refusal(batch_size=256)
        assert len(valid_ids(daemon.pull(batch_size=256, pad="flat", values=False))) == 5001
    config = '[limits]\nbatch_bytes = "2M"\n[dataset.default]\nfiles = "a.jsonl"'
    assert "limits.batch_bytes" in lab.serve(config=config).refusal(batch_size=2)


def test_keys_that_vary_cost_nothing_and_stop_only_those_who_ask_for_them(lab):
    lines = (json.dumps({"x": i, f"k{i % 2000}": [1, 2]}) + "\n" for i in range(130_000))
    (lab.folder / "a.jsonl").write_text("".join(lines))
    with within(lab.launch(lab.folder / "a.jsonl", memory="16M"), 16) as daemon:
        batches = daemon.wait_until_ready().pull(fields="x", batch_size=5000)
    assert all(batch["x"].tolist() == batch.ids for batch in batches)
    assert sum(path.stat().st_size for path in lab.cache.iterdir()) < 2 * MIB
    assert "a.jsonl:1: 'k7' has no value" in daemon.refusal(fields="x,k7")
    assert "has no value" in daemon.refusal()


def test_a_length_filter_on_many_rows(lab):
    (lab.folder / "a.jsonl").write_bytes(b"[1]\n[1,2]\n" * 6_000_000)
    with within(lab.launch(lab.folder / "a.jsonl", memory="32M"), 0) as daemon:
        batches = daemon.wait_until_ready().pull(min_length=2, steps=20)
    assert {sample % 2 for sample in valid_ids(batches)} == {1}


def test_a_small_field_beside_a_very_long_line_is_read_without_it(lab):
    with (lab.folder / "a.jsonl").open("w") as file:
        for i in range(64):
            print(json.dumps({"blob": "xé\n😀.." * (5 * MIB if i == 9 else 5), "n": i, "tag": f"é{i}"}), file=file)
    assert (lab.folder / "a.jsonl").stat().st_size > 115 * MIB
    with within(lab.launch(lab.folder / "a.jsonl", memory="64M"), 64) as daemon:
        pull_at_once(daemon.wait_until_ready(), 8, fields="n,tag", batch_size=8, epochs=8)
        batch = daemon.everything(fields="n,tag")
    assert (batch["n"].tolist(), batch["tag"][9].decode()) == (list(range(64)), "é9")


@pytest.mark.parametrize("sources", [100, 1024])
def test_a_mixture_of_many_large_sources(lab, sources):
    with (lab.folder / "a.bin").open("wb") as file:
        file.truncate(16 << 30)
    config = "".join(f'[dataset.d{i}]\nfiles = "a.bin"\ndtype = "int64"\n' for i in range(sources))
    config += f"[dataset.default]\nmix = {[f'd{i}' for i in range(sources)]}"
    with within(lab.serve(config=config, memory="512M"), 512) as daemon:
        first, second = daemon.pull(steps=2, batch_size=2048)
        assert "lower --batch-size" in daemon.refusal(batch_size=10**9)
    assert len({sample >> 31 for sample in first.ids + second.ids}) == sources


def test_ten_thousand_columns(lab):
    names = [f"c{i}" for i in range(10_000)]
    (lab.folder / "a.csv").write_text(f"{','.join(names)}\n{','.join(map(str, range(10_000)))}\n")
    pq.write_table(pa.table({name: [i] for i, name in enumerate(names)}), lab.folder / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        with within(lab.serve(lab.folder / name, memory="64M"), 64) as daemon:
            assert [values.item() for values in daemon.pull()[0].values()] == list(range(10_000))


def test_a_helper_that_has_been_stopped_is_replaced(lab):
    values = np.arange(4000 * 500, dtype="int32").reshape(4000, 500)
    daemon = lab.serve(write(lab.folder / "a.h5", {"scaleoffset": 0, "chunks": (4, 500)}, x=values), memory="4M")
    client = daemon.start_pull(values=True, batch_size=8, shuffle="none")
    lines = [client.stdout.readline()]
    helpers = children_of(daemon.process.pid)
    assert helpers
    for helper in helpers:
        os.kill(helper, signal.SIGSTOP)
    lines += client.stdout.readlines()
    assert (client.wait(PATIENCE), len(lines)) == (0, 500)
    assert daemon.helpers_started() > len(helpers)
