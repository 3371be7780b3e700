"""Shares, --where, --weights and --balance."""

import json
import shutil
from collections import Counter

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from growing import add_part, numbers_in, reload
from harness import Lab, valid_ids, write

SAMPLES = 600
N = np.arange(SAMPLES)
COLUMNS = {
    "n": N,
    "score": (N % 11 / 10).astype("float32"),
    "lang": np.array(["en", "de", "it's", "é"])[N % 7 % 4],
    "ok": N % 5 == 0,
    "label": np.searchsorted([500, 590], N, "right"),
    "weight": N % 4 * 0.75,
}
TOKENS = [[i] * (1 + i % 6) for i in range(SAMPLES)]
FORMATS = ["h5", "parquet", "jsonl"]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("tables"))
    for part, rows in enumerate([slice(0, 250), slice(250, None)]):
        table = pa.table({**{name: values[rows] for name, values in COLUMNS.items()}, "tokens": TOKENS[rows]})
        pq.write_table(table, lab.folder / f"{part}.parquet", row_group_size=40)
        records = ({**row, "score": round(row["score"], 1)} for row in table.to_pylist())
        (lab.folder / f"{part}.jsonl").write_text("\n".join(map(json.dumps, records)))
        arrays = {name: values[rows] for name, values in COLUMNS.items()} | {"lang": table["lang"].to_pylist()}
        write(lab.folder / f"{part}.h5", {"chunks": (16,), "compression": "gzip"}, **arrays)
    subsets = "subsets.good = { where = 'score > 0.5' }\nsubsets.rest = { except = 'good' }\n"
    yield lab.serve(config="".join(f"[dataset.{each}]\nfiles = '*.{each}'\n{subsets}" for each in FORMATS))
    lab.close()


@pytest.mark.parametrize("dataset", FORMATS)
@pytest.mark.parametrize(
    "where",
    [
        'score >= 0.3 and lang == "en"',
        "score == 0.1 or not (ok or n < 590)",
        """lang not in ['de', "it's",] and 100 <= n < 2.5e2""",
        "n in (599, 3, -1, 250) or label > weight",
        "lang > 'en' and ok == False and 0.7 != score",
    ],
)
def test_where_keeps_what_python_would(daemon, dataset, where):
    expected = [i for i in N if eval(where, {name: values[i] for name, values in COLUMNS.items()})]
    assert daemon.everything(dataset, where=where, fields="n")["n"].tolist() == expected


def test_a_subset_may_be_declared_by_an_expression_and_narrowed_further(daemon):
    is_good = N % 11 > 5
    assert daemon.everything("h5", subset="good").ids == N[is_good].tolist()
    assert daemon.everything("h5", subset="rest", where="ok").ids == N[~is_good & COLUMNS["ok"]].tolist()
    assert "not in the subset" in daemon.refusal("h5", where="ok", ids="1")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"where": "n < 0"}, "--where keeps none of its 600 samples"),
        ({"where": "lang == en"}, "or put text in quotes"),
        ({"where": "lang == 1"}, "compares 'lang', which holds str, with a number"),
        ({"where": "n > 1 && ok"}, "where it has '&& ok'"),
        ({"where": "n"}, "not true or false by itself"),
        ({"where": "tokens > 1"}, "'tokens' does not have one number or text for each sample"),
        ({"where": "(" * 100 + "ok" + ")" * 100}, "nests over 32 deep"),
        ({"where": " or ".join(["ok"] * 300)}, "over 256 comparisons"),
        ({"where": "ok" + " " * 70_000}, "over 64"),
        ({"weights": "lang"}, "use --balance"),
        ({"weights": "weight", "where": "weight == 0"}, "every weight in 'weight' is 0"),
        ({"weights": "weight", "balance": "label"}, "keep one"),
        ({"weights": "weight", "temperature": 2}, "which is for classes"),
        ({"balance": "score"}, "has the class 0.1"),
        ({"balance": "label", "window": 2}, "does not have one number"),
    ],
)
def test_mistakes_are_named(daemon, options, text):
    assert text in daemon.refusal("parquet", fields="n", **options)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_weight_that_is_none_is_named_with_its_place(lab, value):
    daemon = lab.serve(write(lab.folder / "a.h5", w=[1, 2, value, 3]))
    assert f"sample 2 (row 2 of a.h5) has the weight {value:g} in 'w'" in daemon.refusal(weights="w")
    assert len(valid_ids(daemon.pull(weights="w", where="w in [1, 3]"))) == 2


def balanced(classes, temperature=np.inf):
    _, inverse, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return counts[inverse] ** (1 / temperature - 1)


WEIGHTINGS = [
    ({"weights": "weight"}, COLUMNS["weight"]),
    ({"weights": "ok", "epoch_samples": 1000}, COLUMNS["ok"]),
    ({"balance": "label"}, balanced(COLUMNS["label"])),
    ({"balance": "lang", "temperature": 2, "epoch_samples": 77}, balanced(COLUMNS["lang"], 2)),
    (
        {"balance": "label", "where": "ok", "shuffle": "global"},
        np.kron(balanced(COLUMNS["label"][::5]), [1, 0, 0, 0, 0]),
    ),
    ({"weights": "n", "skip_samples": 100, "max_samples": 50, "lanes": 2}, N * (N // 50 == 2)),
]


@pytest.mark.parametrize("dataset", FORMATS)
@pytest.mark.parametrize(("options", "weights"), WEIGHTINGS)
def test_each_sample_is_drawn_within_one_of_its_share(daemon, dataset, options, weights):
    ranks = [daemon.pull(dataset, False, rank=r, world_size=3, shuffle_bytes="4K", **options) for r in range(3)]
    assert len({len(batches) for batches in ranks}) == 1
    counts = np.bincount([sample for batches in ranks for sample in valid_ids(batches)], minlength=SAMPLES)
    size = options.get("epoch_samples", np.count_nonzero(weights) if {"where", "lanes"} & {*options} else SAMPLES)
    assert counts.sum() == size
    assert np.abs(counts - weights / weights.sum() * size).max() < 1 - 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"max_tokens": 24, "span_samples": 100, "max_length": 5},
        {"pack": 8, "batch_size": 2, "span_samples": 100, "cast": "tokens=int16"},
    ],
)
@pytest.mark.parametrize("mix", [None, "parquet=2,jsonl=1"])
def test_weights_and_filters_resume_exactly_on_another_world_size(daemon, options, mix):
    options = {"balance": "label", "where": "n >= 50", "fields": "tokens", "shuffle_bytes": "8K", "mix": mix, **options}

    def draws(world_size, **more):
        dataset = "default" if mix else "parquet"
        ranks = [
            daemon.pull(dataset, False, rank=r, world_size=world_size, **options, **more) for r in range(world_size)
        ]
        assert len({len(batches) for batches in ranks}) == 1
        pairs = [
            (batch.epoch, sample, draw)
            for batches in ranks
            for batch in batches
            for sample, draw in zip(batch.ids[: batch.valid], batch.json["draws"], strict=False)
        ]
        return pairs, ranks[0][-1].state

    before, state = draws(2, steps=5)
    whole = sorted(draws(1, epochs=2)[0])
    assert sorted(before + draws(3, resume=state, epochs=2)[0]) == whole
    assert len(set(whole)) == len(whole)
    classes = Counter(COLUMNS["label"][sample % SAMPLES] for _, sample, _ in whole)
    assert max(classes.values()) < 1.1 * min(classes.values())
    options["balance"] = "lang"
    assert "other weights" in daemon.refusal("default" if mix else "parquet", resume=state, **options)


def test_a_rare_class_in_sorted_files_is_spread_and_chunks_are_decoded_once_a_pool(lab, rng):
    label = np.arange(16384) >= 16384 - 256
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file["label"] = label
        file.create_dataset("x", data=rng.integers(0, 4, (16384, 8192), "uint8"), chunks=(32, 8192), compression=1)
    daemon = lab.serve(lab.folder / "a.h5", memory="40M")
    drawn = label[valid_ids(daemon.pull(values=False, balance="label", shuffle_bytes="12M"))]
    assert drawn.sum() == 8192
    assert all(0.35 < part.mean() < 0.65 for part in np.split(drawn, 4))
    assert int(daemon.dataset()["chunks_decoded"]) <= 1.1 * (504 + 8 * 16)


def test_an_objects_attribute_filters_and_weights_its_windows(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        for i in range(4):
            file[f"demo_{i}/n"] = 10 * i + np.arange(5)
            file[f"demo_{i}"].attrs["reward"] = i
    fields = "fields.n = 'n'\nfields.reward = { attribute = 'reward' }"
    daemon = lab.serve(config=f"[dataset.default]\nfiles = 'a.h5'\nobjects = 'demo_*'\nwindow.length = 2\n{fields}")
    batch = daemon.everything(where="reward != 2", weights="reward", epoch_samples=16)
    assert batch["n"][:, 0].tolist() == [10, 11, 12, 13, *np.repeat([30, 31, 32, 33], 3)]


SHARES = """[dataset.default]
files = "{}/**/*.h5"
subsets.valid = {{ share = 0.2, seed = 4 }}
subsets.test = {{ share = [0.2, 0.5], seed = 4 }}
subsets.train = {{ except = "valid" }}
subsets.files = {{ share = 0.5, by_file = true }}
subsets.patients = {{ share = 0.5, by_field = "label", seed = 1 }}
"""


def test_shares_stay_put_as_files_are_added_and_the_data_is_moved(lab):
    data = lab.folder / "data"
    for number in range(2, 12):
        add_part(data / "2025", number)
    daemon = lab.serve(config=SHARES.format(data))

    def subsets(daemon):
        return {name: numbers_in(daemon.pull(subset=name)) for name in ("valid", "test", "train", "files", "patients")}

    before = subsets(daemon)
    assert 160 < len(before["valid"]) < 240
    assert 250 < len(before["test"]) < 350
    assert not {*before["valid"]} & {*before["test"], *before["train"]}
    assert len(before["valid"] + before["train"]) == 1000
    assert set(Counter(n // 1000 for n in before["files"]).values()) == {100}
    assert len(before["files"]) < 1000
    labels = {n % 3 for n in before["patients"]}
    assert len(labels) < 3
    assert before["patients"] == [n for n in numbers_in(daemon.pull()) if n % 3 in labels]

    add_part(data / "2024", 1)  # The files' common folder moves up, and every id changes.
    reload(daemon, 11)
    after = subsets(daemon)
    assert {name: [n for n in numbers if n >= 2000] for name, numbers in after.items()} == before
    assert subsets(lab.serve(config=SHARES.format(shutil.copytree(data, lab.folder / "copy")))) == after


def test_a_state_is_refused_once_the_weights_have_other_values(lab):
    (lab.folder / "a.jsonl").write_text('{"w": 1.0}\n{"w": null}\n' * 50)
    config = "[dataset.default]\nfiles = 'a.jsonl'\nfields.w = {{ default = {} }}"
    state = lab.serve(config=config.format(1.0)).pull(weights="w")[0].state
    assert "weights have other values" in lab.serve(config=config.format(5.0)).refusal(weights="w", resume=state)


@pytest.mark.unsanitized
def test_a_filter_on_long_texts_keeps_to_the_memory(lab):
    (lab.folder / "a.jsonl").write_text(f'{{"n": 1, "text": "{"a" * 60_000}"}}\n' * 4200)
    daemon = lab.serve(lab.folder / "a.jsonl", memory="64M")
    assert len(daemon.everything(fields="n", where='text != ""').ids) == 4200
    assert daemon.peak_memory() < (64 + 150) << 20
