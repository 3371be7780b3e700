"""States that release 07e099b wrote, and the batches that it resumed from them. Every later build must agree.

To pin a further case, add it and run this file as a program, with SHARDFEED_BUILD at a build of the release that has
its feature. Pins that exist are never written again.
"""

import hashlib
import json
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from harness import Lab  # noqa: E402

CONFIG = HERE / "shardfeed.toml"
PINS = HERE / "pins.json"
ORDERS = {
    "one pool": {},
    "small pools": {"shuffle_bytes": "2K"},
    "blocks of several rows": {"shuffle_bytes": "200K"},
    "global": {"shuffle": "global"},
}
SMALL = {"shuffle_bytes": "2K"}
BUDGET = {**SMALL, "max_tokens": 64, "span_samples": 50}
PACK = {**SMALL, "pack": 16, "overlong": "split", "span_samples": 50, "batch_size": 2, "fields": "tokens"}
DATASETS = tomllib.loads(CONFIG.read_text())["dataset"]
CASES = {
    **{f"{name}, {order}": (name, options) for name in DATASETS for order, options in ORDERS.items()},
    **{f"{name}, lanes": (name, {"shuffle_bytes": "6K", "lanes": 3}) for name in DATASETS if name != "mixed"},
    **{
        f"{name}, subset {subset}": (name, {**SMALL, "subset": subset})
        for name, dataset in DATASETS.items()
        for subset in dataset.get("subsets", {})
    },
    **{
        f"{name}, {kind}": (name, options)
        for name in ("records", "offsets", "heap", "jsonl", "gaps", "mixed")
        for kind, options in {
            "budget": BUDGET,
            "packed": PACK,
            "packed with ends": {**PACK, "end_token": 2, "overlong": "skip"},
            "filtered": {**SMALL, "min_length": 3, "max_length": 15},
        }.items()
    },
    "stored order": ("chunked", {"shuffle": "none", "tail": "drop"}),
    "range": ("chunked", {**SMALL, "skip_samples": 45, "max_samples": 333, "tail": "uneven"}),
    "asked window": ("npy", {**SMALL, "window": "length=3,stride=2"}),
    "asked mixture": ("default", {**SMALL, "mix": "csv,tsv", "temperature": 2, "epoch_samples": 250}),
    # Pinned by the first builds that had them.
    **{
        f"{kind}, {order}": ("jsonl", {**options, **more})
        for order, options in {**ORDERS, "budget": BUDGET, "packed": PACK}.items()
        for kind, more in {
            "weights": {"weights": "score", "epoch_samples": 333},
            "balance of a filter": {"balance": "label", "temperature": 3, "where": "score > 0.2 or label == 1"},
        }.items()
    },
    **{
        f"{name}, shards": (name, {**SMALL, "shuffle": "shard", "shuffle_files": 2, **more})
        for name, more in {"chunked": {"lanes": 2}, "jsonl": BUDGET, "mixed": {}}.items()
    },
    "phases": ("default", {**SMALL, "mix": "heap=1,jsonl=3", "phase": "900:heap=5,jsonl=1", "epoch_samples": 1500}),
    "mixed by tokens": ("default", {**PACK, "mix": "heap=1,jsonl=3", "mix_by": "tokens", "labels": True}),
    "balanced mixture": ("default", {**SMALL, "mix": "csv,tsv", "balance": "text", "where": "id > 20"}),
    "bad samples": ("csv", {**SMALL, "cast": "id=uint8", "max_bad_samples": 99, "weights": "share"}),
}


def pull(daemon, case, **more):
    dataset, options = CASES[case]
    sizes = {} if "max_tokens" in options else {"batch_size": 3}
    return daemon.pull(dataset, values=False, **{**sizes, **options, **more})


def first_run(daemon, case):
    return pull(daemon, case, seed=11, epoch=1, rank=1, world_size=2, steps=2)


def resumed_run(daemon, case, state):
    """The rest of the epoch and the next one, at another world size."""
    return pull(daemon, case, resume=state, rank=2, world_size=3, epochs=2)


def summary(batches):
    """The first ids are there to be read when a digest differs."""
    released = [
        [batch.ids, batch.valid, batch.state, batch.epoch, batch.step]
        + [[name, field["dtype"], field["shape"], field["crc32"]] for name, field in batch.json["fields"].items()]
        for batch in batches
    ]
    digest = hashlib.sha256(json.dumps(released).encode()).hexdigest()[:16]
    return f"{len(batches)} batches from {batches[0].ids[:3]}: {digest}"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("release"))
    yield lab.serve(config=CONFIG)
    lab.close()


@pytest.mark.parametrize("case", CASES)
def test_a_released_state_resumes_the_same_batches(daemon, case):
    state, before, after = json.loads(PINS.read_text())[case]
    assert summary(first_run(daemon, case)) == before
    assert summary(resumed_run(daemon, case, state)) == after


def record():
    pins = json.loads(PINS.read_text())
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            daemon = lab.serve(config=CONFIG)
            for case in CASES.keys() - pins.keys():
                before = first_run(daemon, case)
                state = before[-1].state
                pins[case] = [state, summary(before), summary(resumed_run(daemon, case, state))]
        finally:
            lab.close()
    PINS.write_text("{\n" + ",\n".join(f"{json.dumps(case)}: {json.dumps(pins[case])}" for case in CASES) + "\n}\n")


if __name__ == "__main__":
    record()
