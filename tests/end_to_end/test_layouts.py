"""Which rows of which arrays make up a sample."""

import json

import h5py
import numpy as np
import pytest

from harness import assert_same, valid_ids, write


def serve(lab, body, **options):
    return lab.serve(config="[dataset.default]\n" + body, **options)


def refusal(lab, body):
    return lab.refusal(config="[dataset.default]\n" + body)


def rows_of(batch, name):
    """A padded field's samples, without their padding."""
    return [row[:length].tolist() for row, length in zip(batch[name], batch[f"{name}_lengths"], strict=True)]


def write_records(path, first, count, fields=("src", "tgt"), leave_out=None):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for index in range(first, first + count):
            for number, field in enumerate(fields):
                if index != leave_out:
                    file[f"{index}:{field}" if field else str(index)] = np.full(1 + index % 5 + number, index, "int32")
        notes = {
            "lengths": json.dumps([1] * count),
            "initial_index": first,
            "final_index": first + count - 1,
            "vocab": "{}",
        }
        for name, text in notes.items():
            file.create_dataset(name, data=[str(text)], dtype=h5py.string_dtype())


@pytest.fixture
def episodes(tmp_path):
    """Episodes 0, 1, 2 and 10 of 6, 2, 9 and 5 rows. Row r of episode e has step = 100 e + r."""
    with h5py.File(tmp_path / "demos.h5", "w") as file:
        for number, rows in [(10, 5), (2, 9), (1, 2), (0, 6)]:
            episode = file.create_group(f"data/demo_{number}")
            episode["step"] = 100 * number + np.arange(rows)
            pixels = np.broadcast_to(episode["step"][...][:, None], (rows, 3 + number % 3)).astype("uint16")
            episode.create_dataset("obs/pixels", data=pixels, chunks=(2, 2), compression="gzip")
            episode.attrs["task"] = f"task {number}"
            episode.attrs["reward"] = number / 2
        file["mask/train"] = np.array([b"demo_10", b"demo_0"])
        file["data"].attrs["robot"] = "panda"
    return "files = 'demos.h5'\nobjects = 'data/demo_*'\n"


def test_rows_along_another_axis_and_compound_members(lab, rng):
    matlab = rng.random((4, 3, 500))
    table = np.zeros(500, [("id", ">i8"), ("v", "f4", 3), ("name", "S5")])
    table["id"], table["v"], table["name"] = np.arange(500), rng.random((500, 3)), np.arange(500)
    with h5py.File(lab.folder / "a.mat", "w", userblock_size=512) as file:
        file["deep/down/features"] = matlab
        file.create_dataset("frame/table", data=table, chunks=(64,), compression="gzip")
    daemon = serve(
        lab,
        """files = "a.mat"
        fields.x = { path = "deep/down/features", axis = -1 }
        fields.id = "frame/table/id"
        fields.v = "frame/table/v"
        fields.name = "frame/table/name"
        """,
    )
    for batch in daemon.pull():
        assert_same(batch["x"], np.moveaxis(matlab, -1, 0)[batch.ids])
        assert_same(batch["v"], table["v"][batch.ids])
        assert batch["id"].tolist() == batch.ids == [int(name) for name in batch["name"]]
    assert daemon.dataset()["chunks_decoded"] == "8"  # Once for all three members.
    assert "'id', 'v' and 'name'" in lab.refusal(lab.folder / "a.mat", fields="frame/table")


def test_a_field_may_have_files_of_its_own(lab):
    for name, rows in [("x1", range(4)), ("x2", range(4, 10))]:
        write(lab.folder / f"{name}.h5", x=rows)
    write(lab.folder / "y.h5", y=range(10))
    fields = "fields.x = { files = 'x?.h5' }\nfields.y = { files = '%s' }"
    batch = serve(lab, fields % "y.h5").everything(sources=True)
    assert batch["x"].tolist() == batch["y"].tolist() == list(range(10))
    assert (batch["source_file"][5], batch["source_row"][5]) == (b"x2.h5", 1)

    write(lab.folder / "short.h5", y=range(9))
    assert "9 rows" in refusal(lab, fields % "short.h5")
    write(lab.folder / "z1.h5", y=range(5))
    write(lab.folder / "z2.h5", y=range(5))
    assert "z1.h5: 'y' has 5 rows but 'x' has 4" in refusal(lab, fields % "z?.h5")


def test_objects_are_groups_in_natural_order_with_attributes_as_fields(lab, episodes):
    daemon = serve(
        lab, episodes + "fields.step = {}\nfields.task.attribute = 'task'\nfields.reward.attribute = 'reward'"
    )
    batch = daemon.everything(sources=True)
    assert rows_of(batch, "step") == [
        [100 * e + r for r in range(rows)] for e, rows in [(0, 6), (1, 2), (2, 9), (10, 5)]
    ]
    assert batch["task"].tolist() == [b"task 0", b"task 1", b"task 2", b"task 10"]
    assert batch["reward"].tolist() == [0, 0.5, 1, 5]
    assert batch["source_object"][3] == b"data/demo_10"
    assert daemon.dataset()["schema"]["attributes"] == [{"name": "data/robot", "strings": ["panda"]}]
    assert "no attribute 'tsak'; choose from 'reward' and 'task'" in refusal(
        lab, episodes + "fields.t.attribute = 'tsak'"
    )


def test_objects_may_be_arrays_or_files(lab):
    write(lab.folder / "d" / "b10.h5", **{"a/7": [[7.0, 7]], "a/b/12": [[12.0, 0], [1, 2]], "n": 10})
    write(lab.folder / "d" / "b9.h5", **{"a/3": [[3.0, 3]], "n": 9})
    batch = serve(lab, "files = 'd'\nobjects = 'a/**'").everything()
    assert rows_of(batch, "data") == [[[3, 3]], [[7, 7]], [[12, 0], [1, 2]]]
    assert serve(lab, "files = 'd'\nlayout = 'objects'\nfields = ['n']").everything()["n"].tolist() == [9, 10]
    assert "b9.h5: nothing matches" in refusal(lab, "files = 'd'\nobjects = 'a/b/*'")


def test_objects_of_separate_files_are_paired_by_name(lab):
    write(lab.folder / "x1.h5", b=[2], c=[3])
    write(lab.folder / "x2.h5", a=[1])
    write(lab.folder / "y.h5", a=[10], b=[20], c=[30])
    config = "objects = '*'\nfields.x = { files = 'x?.h5', path = '.' }\nfields.y = { files = 'y.h5', path = '.' }"
    batch = serve(lab, config).everything()
    assert (batch["x"].ravel().tolist(), batch["y"].ravel().tolist()) == ([2, 3, 1], [20, 30, 10])
    write(lab.folder / "y.h5", a=[10], c=[30])
    assert "x1.h5: 'b'" in refusal(lab, config)


def test_a_dimension_that_differs_must_be_declared_ragged(lab, episodes):
    assert "declare ragged = [1]" in refusal(lab, episodes + "fields.p = 'obs/pixels'")
    batch = serve(lab, episodes + "fields.p = { path = 'obs/pixels', ragged = [1] }").everything(
        pad="value=7,side=left"
    )
    assert batch["p_lengths"].tolist() == [[6, 3], [2, 4], [9, 5], [5, 4]]
    expected = np.full((9, 5), 7, "uint16")
    expected[7:, 1:] = [[100], [101]]
    assert_same(batch["p"][1], expected)

    rows = serve(lab, episodes + "layout = 'rows'\nfields.p = { path = 'obs/pixels', ragged = [-1] }").everything()
    assert rows_of(rows, "p")[5:9] == [[5] * 3, [100] * 4, [101] * 4, [200] * 5]


def test_records_need_no_configuration_and_come_by_index(lab):
    write_records(lab.folder / "d" / "b.h5", 0, 12)
    write_records(lab.folder / "d" / "a.h5", 12, 100)
    daemon = lab.serve(lab.folder / "d")
    assert daemon.dataset()["layout"] == "records"
    batches = daemon.pull()
    assert sorted(valid_ids(batches)) == list(range(112))
    for batch in batches:
        assert rows_of(batch, "src") == [[i] * (1 + i % 5) for i in batch.ids]
        assert rows_of(batch, "tgt") == [[i] * (2 + i % 5) for i in batch.ids]
    assert lab.serve(config=lab.inspect(lab.folder / "d")).pull() == batches


def test_a_record_that_was_left_empty_has_length_0(lab):
    write(lab.folder / "a.h5", **{"0": np.array([5, 6], "uint16"), "1": h5py.Empty("f"), "2": np.array([7], "uint16")})
    assert rows_of(lab.serve(lab.folder / "a.h5").everything(), "data") == [[5, 6], [], [7]]


def test_source_and_target_files_are_joined_by_index(lab):
    write_records(lab.folder / "d" / "en-1.h5", 5, 10, [None])
    write_records(lab.folder / "d" / "en-2.h5", 15, 10, [None])
    write_records(lab.folder / "d" / "de.h5", 5, 20, [None])
    config = "fields.src.files = 'd/en-*.h5'\nfields.tgt.files = 'd/de.h5'"
    batch = serve(lab, config).everything(sources=True)
    assert (
        batch["src"][:, 0].tolist()
        == batch["tgt"][:, 0].tolist()
        == list(map(int, batch["source_object"]))
        == list(range(5, 25))
    )
    assert "has record 5 too" in lab.refusal(lab.folder / "d")

    for count, leave_out, message in [
        (19, None, "has records 5 to 23 but 'src' has 5 to 24"),
        (20, 9, "record 9 of 'tgt' is missing"),
        (20, 24, "final_index"),
    ]:
        write_records(lab.folder / "d" / "de.h5", 5, count, [None], leave_out)
        assert message in refusal(lab, config)


def reference_windows(runs, length, stride=1, step=1, pad_before=0, pad_after=0):
    """Each window's values and mask, worked out the plain way."""
    windows = []
    for run in runs:
        for start in range(-pad_before, len(run) + pad_after - (length - 1) * step, stride):
            rows = start + step * np.arange(length)
            windows.append((run[np.clip(rows, 0, len(run) - 1)].tolist(), ((rows >= 0) & (rows < len(run))).tolist()))
    return windows


@pytest.mark.parametrize("across_files", [False, True])
def test_random_windows_equal_the_plain_way(lab, rng, across_files):
    runs = [1000 * number + np.arange(rows) for number, rows in enumerate([23, 1, 0, 40, 7])]
    for number, run in enumerate(runs):
        write(lab.folder / "d" / f"{number}.h5", {"chunks": (4,), "maxshape": (None,), "compression": "gzip"}, x=run)
    daemon = serve(lab, f"files = 'd'\nwindow = {{ length = 3, across_files = {str(across_files).lower()} }}")
    runs = [np.concatenate(runs)] if across_files else [run for run in runs if len(run)]
    for _ in range(25):
        window = {"length": rng.integers(1, 7), "stride": rng.integers(1, 9), "step": rng.integers(1, 4)}
        span = (window["length"] - 1) * window["step"] + 1
        window |= {"pad_before": rng.integers(span), "pad_after": rng.integers(span)}
        start, stop = sorted(rng.choice(window["length"] + 1, 2, replace=False))
        expected = reference_windows(runs, **window)
        setting = ",".join(f"{key}={value}" for key, value in window.items())
        batches = daemon.pull(
            window=setting, field_window=f"x={start}:{stop}", shuffle_bytes=200, batch_size=5, sources=True
        )
        assert sorted(valid_ids(batches)) == list(range(len(expected)))
        for batch in batches:
            assert batch["x"].tolist() == [expected[i][0][start:stop] for i in batch.ids]
            if window["pad_before"] or window["pad_after"]:
                assert batch["window_mask"].tolist() == [expected[i][1] for i in batch.ids]
            firsts = [
                1000 * int(file[:-3]) + row for file, row in zip(batch["source_file"], batch["source_row"], strict=True)
            ]
            assert firsts == [expected[i][0][0] for i in batch.ids]


def test_windows_stay_inside_objects_and_fields_take_their_own_parts(lab, episodes):
    fields = "fields.past = { path = 'step', length = 2 }\nfields.next = { path = 'step', offset = 1, length = 4 }\n"
    daemon = serve(lab, episodes + fields + "fields.task.attribute = 'task'\nsubsets.train.list = 'mask/train'")
    batch = daemon.everything()
    starts = [0, 1, 200, 201, 202, 203, 204, 1000]
    assert batch["past"].tolist() == [[s, s + 1] for s in starts]
    assert batch["next"].tolist() == [[s + 1, s + 2, s + 3, s + 4] for s in starts]
    assert batch["task"].tolist() == [f"task {s // 100}".encode() for s in starts]
    assert daemon.everything(subset="train").ids == [0, 1, 7]

    assert "the longest run has 9" in daemon.refusal(window=10)
    assert "no part of a window of 3" in daemon.refusal(window=3)
    assert "another window" in daemon.refusal(resume=batch.state, window=6)


def test_slices_of_a_flat_array(lab):
    lengths = np.array([3, 0, 5, 1])
    ends = np.cumsum(lengths)
    boxes = np.arange(18).reshape(9, 2)
    pairs = [[4, 9], [0, 1], [0, 0], [2, 6]]
    write(
        lab.folder / "a.h5",
        {"compression": "gzip"},
        boxes=boxes,
        offsets=[0, *ends],
        lengths=lengths,
        pairs=pairs,
        y=[7, 8, 9, 6],
        ends=ends,
    )
    config = "files = 'a.h5'\nfields.y = {}\nfields.b = { path = 'boxes', %s }"
    for cut in ("offsets = 'offsets'", "lengths = 'lengths'"):
        batch = serve(lab, config % cut).everything()
        assert rows_of(batch, "b") == [part.tolist() for part in np.split(boxes, ends[:-1])]
        assert batch["y"].tolist() == [7, 8, 9, 6]
    assert rows_of(serve(lab, config % "offsets = 'pairs'").everything(), "b") == [
        boxes[a:b].tolist() for a, b in pairs
    ]
    assert "slices run from 3 to 9" in refusal(lab, config % "offsets = 'ends'")
    assert "slice 0 runs from 3 to 0" in refusal(lab, config % "offsets = 'lengths'")


def test_sparse_rows_are_checked_and_duplicates_add_up(lab):
    def matrix(indices, kind="csr_matrix"):
        with h5py.File(lab.folder / "a.h5", "w") as file:
            file["X/data"], file["X/indices"], file["X/indptr"] = np.array([1, 2, 4], ">i2"), indices, [0, 0, 3]
            file["X"].attrs.update({"shape": [2, 3], "encoding-type": kind})
        return lab.folder / "a.h5"

    assert lab.serve(matrix([2, 0, 2]), fields="X").everything()["X"].tolist() == [[0, 0, 0], [2, 0, 5]]
    for indices in ([2, 0, 3], [2, -1, 0]):
        assert "sample 1 has a column outside" in lab.serve(matrix(indices), fields="X").refusal()
    assert "CSC" in lab.refusal(matrix([0, 1, 1], "csc_matrix"), fields="X")


@pytest.mark.parametrize("width", [2**27, 2**62])
def test_a_slice_of_a_very_wide_sparse_matrix(lab, width):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file["X/data"], file["X/indices"], file["X/indptr"] = [1.0, 2, 3], [2, 4, width - 1], [0, 3]
        file["X"].attrs["shape"] = [1, width]
    daemon = lab.serve(lab.folder / "a.h5", fields="X", memory="8M")
    assert daemon.everything(slice="X=:6:2")["X"].tolist() == [[0, 1, 2]]
    assert daemon.everything(slice="X=[-1,2,2,3]")["X"].tolist() == [[3, 1, 1, 0]]
    assert "--memory" in daemon.refusal()


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("obs/kind/codes", "obs/kind/categories"),
        ("X", "var/_index"),
        ("df/block0_values", "df/block0_items"),
        ("enum", None),
    ],
)
def test_files_must_agree_on_what_numbers_and_columns_stand_for(lab, field, names):
    def write_with(path, labels):
        if names is None:
            return write(
                path, enum=np.array([0, 1], h5py.enum_dtype({label: i for i, label in enumerate(labels)}, "i1"))
            )
        return write(path, **{field: [0, 1], names: np.array(labels, "S")})

    write_with(lab.folder / "1.h5", ["B", "T"])
    write_with(lab.folder / "2.h5", ["B", "T"])
    attributes = lab.serve(lab.folder, fields=field).dataset()["schema"]["fields"][0]["attributes"]
    assert attributes == [{"name": "labels", "shape": ["2"], "strings": ["B", "T"] if names else ["B=0", "T=1"]}]
    write_with(lab.folder / "2.h5", ["T", "B"])
    assert "mixed_labels" in lab.refusal(lab.folder, fields=field)
    assert serve(lab, f"files = '.'\nfields.v = {{ path = '{field}', mixed_labels = true }}").pull()


def test_inspect_recognises_objects(lab):
    with h5py.File(lab.folder / "coco.h5", "w") as file:
        for number in range(70):
            file[f"COCO_{number * 13}"] = np.full((36, 4), number, "float32")
            file[f"COCO_{number * 13}"].attrs["width"] = 640 + number
    assert "one sample for each of 'COCO_*'" in lab.refusal(lab.folder / "coco.h5")
    batch = lab.serve(config=lab.inspect(lab.folder / "coco.h5")).everything()
    assert batch["data"][:, 0, 0].tolist() == (batch["width"] - 640).tolist() == list(range(70))
