"""Compressed corpora that are larger than the cache."""

import collections
import contextlib
import gzip
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import Batch, valid_ids

FILES, ROWS, CACHE = 40, 500, 4 << 20
SHARD = {"shuffle": "shard", "shuffle_files": 2, "batch_size": 100}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """More than five times CACHE as it is stored, and ten times when expanded."""
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for number in range(FILES):
        rows = ({"n": number * ROWS + row, "text": rng.bytes(1000).hex()} for row in range(ROWS))
        (folder / f"{number}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode(), 1))
    assert sum(path.stat().st_size for path in folder.iterdir()) > 5 * CACHE
    return folder


def bytes_in(folder):
    sizes = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            sizes += path.stat().st_blocks * 512
    return sizes


def test_an_epoch_fetches_each_file_once_and_stays_within_the_cache(lab, proxies, nginx, corpus):
    proxy = proxies(nginx.port)
    daemon = lab.serve(f"{proxy.url}/{nginx.publish(corpus).url.rpartition('/')[2]}/", cache_size=CACHE)
    assert bytes_in(lab.cache) < 1.25 * CACHE
    assert "shard" in daemon.refusal()
    proxy.seen.clear()
    ranks = [
        daemon.start_pull(rank=rank, world_size=2, values=True, **{**SHARD, "shuffle_files": 1}) for rank in (0, 1)
    ]
    seen = []
    for lines in zip(*(rank.stdout for rank in ranks), strict=True):
        for batch in map(Batch, lines):
            assert batch["n"].tolist() == batch.ids
            seen += batch.ids
        assert bytes_in(lab.cache) < 1.25 * CACHE
    assert sorted(seen) == list(range(FILES * ROWS))
    fetched = collections.Counter()
    for request in proxy.ranges():
        fetched[request.path.rpartition("/")[2]] += request.span[1] - request.span[0]
    assert all(size <= (corpus / name).stat().st_size for name, size in fetched.items())
    assert fetched.total() > 4 * CACHE  # The rest was in the cache since indexing.


def test_the_shard_shuffle_mixes_a_few_files_and_resumes_anywhere(lab, corpus):
    daemon = lab.serve(corpus, cache_size=2 * CACHE)
    whole = daemon.pull(values=False, epochs=2, fields="n", **SHARD)
    for epoch in (whole[:200], whole[200:]):
        assert sorted(valid_ids(epoch)) == list(range(FILES * ROWS))
    assert {len({each // ROWS for each in batch.ids}) for batch in whole} == {2}
    assert whole[0].ids != whole[200].ids
    with ThreadPoolExecutor() as threads:
        resumed = {"resume": whole[189].state, "world_size": 4, "batch_size": 25, "fields": "n"}
        ranks = list(threads.map(lambda rank: daemon.pull(rank=rank, **resumed), range(4)))
    assert [sorted(valid_ids(step)) for step in zip(*ranks, strict=True)] == [
        sorted(each.ids) for each in whole[190:200]
    ]


def test_daemons_that_share_a_cache_keep_their_files_and_ignore_one_that_is_stopped(lab, corpus):
    first = lab.serve(corpus, cache_size=2 * CACHE)
    reader = first.start_pull(pipesize=4096, values=True, seed=1, **SHARD)
    lines = [reader.stdout.readline()]
    first.process.send_signal(signal.SIGSTOP)
    held = {path for path in lab.cache.rglob("*") if path.stat().st_size > 900_000}
    assert len(held) >= 2
    second = lab.serve(corpus, cache_size=2 * CACHE)
    assert len(valid_ids(second.pull(values=False, seed=2, **SHARD))) == FILES * ROWS
    assert sum(path.exists() for path in held) >= 2
    first.process.send_signal(signal.SIGCONT)
    assert sorted(valid_ids(map(Batch, [*lines, *reader.stdout]))) == list(range(FILES * ROWS))
