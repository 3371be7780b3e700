"""The TOML file, `check` and `inspect`."""

import re
import tomllib

import h5py
import numpy as np
import pytest

from harness import SERVER, error_line, run, valid_ids, write


def test_datasets_and_settings_come_from_the_file(lab, shards):
    config = f"""
        [server]
        listen = "unix:{lab.folder}/from-file"
        memory = "64 MiB"
        cache_dir = "relative-cache"

        [dataset.sorted]
        files = ["shards/part-1?.h5", "shards/part-[123].h5", "./shards/../shards/part-1.h5"]
        fields.label = {{ path = "y" }}
        fields.data = "/x"
        shuffle = "none"

        [dataset."two words"]
        files = "**/part-2.h5"
        fields = ["y"]
        shuffle_bytes = 4096
        lanes = 2
    """
    daemon = lab.serve(config=config, listen=None, memory=None, cache_dir=None)
    assert daemon.address == f"unix:{lab.folder}/from-file"
    assert any((lab.folder / "relative-cache").iterdir())
    assert "memory: 64.0 MiB" in daemon.command("status").stdout
    batches = daemon.pull("sorted")
    assert list(batches[0]) == ["label", "data"]
    assert [row[0] for batch in batches for row in batch["data"]] == valid_ids(batches) == list(range(1000))
    assert daemon.pull("two words") == daemon.pull("two words", shuffle="block", shuffle_bytes="4K", lanes=2)
    assert len(valid_ids(daemon.pull("two words"))) == 7

    overridden = lab.serve(config=config, memory="32M")
    assert overridden.address.startswith("127.0.0.1:")
    assert "memory: 32.0 MiB" in overridden.command("status").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dataset.a]\n\nfiels = ['a.h5']", r":3: 'fiels': unknown key; did you mean 'fi(le|eld)s'\?"),
        ("[dataset.a]\nfiles = 'a.h5'\nshufle_bytes = '1G'", r":3: .*did you mean 'shuffle_bytes'\?"),
        ("[datasets.a]\nfiles = 'a.h5'", r":1: .*did you mean 'dataset'\?"),
        ("[server]\nmemroy = '1G'", r":2: .*did you mean 'memory'\?"),
        ("[dataset.a]\nfiles = 'a.h5'\nfields.x = { pth = 'x' }", r":3: .*did you mean 'path'\?"),
        ("[dataset.a]\nfiles = 'a.h5'\nwindow = { lenght = 2 }", r":3: .*did you mean 'length'\?"),
        ("[dataset.a]\nfiles = 'a.h5'\nlanes = '2'", r":3: 'lanes': .*whole number"),
        ("[dataset.a]\nfiles = 'a.h5'\nlanes = -1", r":3: 'lanes': -1 is negative"),
        ("[dataset.a]\nfiles = 'a.h5'\nlanes = 0", r":1: 'a': lanes is 0"),
        ("[dataset.a]\nfiles = 'a.h5'\nshuffle = true", r":3: 'shuffle': .*string"),
        ("[dataset.a]\nfiles = 'a.h5'\nlayout = 'row'", r":3: .*'row' is not a layout"),
        ("[dataset.a]\nfiles = 'a.h5'\nlayout = 'rows'\nwindow.length = 2", r":1: .*has no windows"),
        ("[dataset.a]\nfiles = 'a.h5'\nsubsets.v = { fraction = 10 }", r"subset 'v'.*within 0 to 1"),
        ("[dataset.a]\nfiles = []", r":2: 'files': the list is empty"),
        ("[dataset.a]\nlanes = 1", r":1: 'a': it has no files"),
        ("[dataset]\nfiles = ['a.h5']", r":2: .*give the dataset a name"),
        ("[dataset.a]\nfiles = ['a.h5'\n[dataset.b]", r":3: .*write it as TOML"),
        ("[server]\nmemory = '1G'", r"declares no dataset"),
    ],
)
def test_a_mistake_is_named_with_its_line(lab, text, message):
    assert re.search(r"config-0\.toml.*" + message, lab.refusal(config=text))


def test_check_reports_on_every_dataset(lab, shards):
    config = lab.folder / "c.toml"
    config.write_text("[dataset.good]\nfiles = 'shards'\n")
    result = run(SERVER, "check", config=config, cache_dir=lab.cache)
    assert (result.returncode, result.stdout) == (
        0,
        "dataset 'good': 1,000 samples in 5 files (251.0 KiB decoded), as rows\n",
    )
    config.write_text("[dataset.bad]\nfiles = 'none.h5'\n[dataset.good]\nfiles = 'shards'\n")
    result = run(SERVER, "check", config=config, cache_dir=lab.cache)
    assert "dataset 'bad'" in error_line(result)
    assert "dataset 'good'" in result.stdout


def test_inspect_describes_each_array_and_prints_a_configuration_that_works(lab):
    path = lab.folder / 'odd "name" [1].h5'
    with h5py.File(path, "w") as file:
        file.create_dataset("x y", (100, 8), ">f4", chunks=(10, 4), compression="gzip", shuffle=True, fletcher32=True)
        file["nested/label"] = np.arange(100, dtype="uint8")
        file["classes"] = [b"cat", b"dog"]
        file.create_dataset("pointer", (100,), h5py.ref_dtype)
    output = lab.inspect(path, name="mine")
    assert re.search(r"# +x y +float32 big-endian +\[100, 8\] +\[10, 4\] +shuffle, gzip, fletcher32\n", output)
    assert re.search(r"# +nested/label +uint8 +\[100\] +contiguous +none\n", output)
    assert re.search(r"# +pointer +reference .* refused: ", output)
    assert "# It does not use 'classes' and 'pointer'.\n" in output
    assert list(tomllib.loads(output)["dataset"]) == ["mine"]
    batch = lab.serve(config=output).everything("mine")
    assert set(batch) == {"nested/label", "x y"}
    assert batch["nested/label"].tolist() == list(range(100))


def zeros(attributes=None, **shapes):
    return {path.replace("__", "/"): (np.zeros(shape, "int32"), attributes or {}) for path, shape in shapes.items()}


SHAPES = {
    "splits": (zeros(train__x=(60, 4), train__y=60, test__x=(40, 4), test__y=40), 60, {"x", "y"}),
    "equal splits": (zeros(a__x=(50, 4), b__x=(50, 4)), 50, {"x"}),
    "inputs and targets": (
        zeros(inputs__a=(9, 2), inputs__b=9, targets__y=9),
        9,
        {"inputs/a", "inputs/b", "targets/y"},
    ),
    "classes": (zeros(**{f"class_{c}__img_{i}": (3, 3) for c in range(3) for i in range(20)}), 60, {"data"}),
    "offsets": (
        {**zeros(tokens=100, label=10), "offsets": (np.arange(0, 101, 10), {})},
        10,
        {"tokens", "tokens_lengths", "label"},
    ),
    "loom": (zeros(matrix=(30, 200), col_attrs__id=200, row_attrs__gene=30), 200, {"X", "col_attrs/id"}),
    "AnnData with no X": (zeros(obs__id=10, var__id=(20, 9), layers__raw=(10, 20)), 10, {"obs/id", "layers/raw"}),
    "MATLAB": (zeros({"MATLAB_class": "int32"}, X=(20, 500), y=(1, 500)), 500, {"X", "y"}),
    "netCDF": ({**zeros(t=(12, 5, 12)), **zeros({"CLASS": "DIMENSION_SCALE"}, time=12, lon=12, lat=5)}, 12, {"t"}),
    "an odd attribute": (
        {f"img_{i}": (np.zeros(2), {"w": 1 if i == 9 else 1.5, "h": 2}) for i in range(70)},
        70,
        {"data", "h"},
    ),
}


@pytest.mark.parametrize("kind", SHAPES)
def test_inspect_finds_the_samples(lab, kind):
    arrays, samples, fields = SHAPES[kind]
    with h5py.File(lab.folder / "a.h5", "w") as file:
        for path, (values, attributes) in arrays.items():
            file.create_dataset(path, data=values).attrs.update(attributes)
    batch = lab.serve(config=lab.inspect(lab.folder / "a.h5")).everything()
    assert (len(batch.ids), set(batch)) == (samples, fields)


def test_inspect_warns_of_poor_mixing(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file.create_dataset("x", (2**13, 2**20), "uint8", chunks=(128, 2**20), compression="gzip")
    assert re.search(r"# Warning: the shuffle mixes poorly.*shuffle_bytes to 4G", lab.inspect(lab.folder / "a.h5"))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_inspect_measures_how_labels_mix(lab, rng, is_sorted):
    labels = np.arange(80_000) // 80
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file.create_dataset("image", (80_000, 2**17), "uint8", chunks=(200, 2**17), compression="gzip")
        file["label"] = labels if is_sorted else rng.permutation(labels)
    said = lab.inspect(lab.folder / "a.h5")
    held, best = map(int, re.search(r"holds about (\d+) values of .label., against (\d+)", said).groups())
    assert 215 <= best <= 237  # 1000 * (1 - 0.999**256)
    assert ("Warning: the files are sorted" in said) == is_sorted

    def served(setting):
        batches = lab.serve(config=f"{said}\n{setting}").pull(fields="label", batch_size=256, steps=4)
        return np.mean([len(set(batch["label"])) for batch in batches])

    assert served("") == pytest.approx(held, rel=0.1)
    if is_sorted:
        size = re.search(r"sorted.* shuffle_bytes to (\w+)", said)[1]
        assert held < 0.5 * best < 0.7 * best < served(f'shuffle_bytes = "{size}"')


def test_with_no_obvious_reading_the_error_gives_the_choices(lab):
    path = write(
        lab.folder / "a.h5", **{"train/x": np.zeros((9, 2)), "train/y": np.zeros(9), "test/x": np.zeros((3, 2))}
    )
    error = lab.refusal(path)
    for part in ("no obvious way", "rows of 'train/x' and 'train/y'", "rows of 'test/x'", "--fields", "inspect"):
        assert part in error
    assert list(lab.serve(path, fields="train/x,/train/y").everything()) == ["train/x", "train/y"]
    assert len(lab.serve(config=lab.inspect(path)).everything().ids) == 9
