"""What a request can do to samples."""

import h5py
import numpy as np
import pytest

from harness import assert_same, error_line, valid_ids, write

ROWS = [[5, 6, 7], [], [8], [9, 1, 3, 4, 2]]


def variable_rows(rows, dtype):
    values = np.empty(len(rows), h5py.vlen_dtype(dtype))
    for i, row in enumerate(rows):
        values[i] = np.array(row, dtype)
    return values


@pytest.fixture(params=["heap", "offsets", "objects"])
def ragged(request, lab):
    """A daemon whose field t has ROWS, stored in each of three ways."""
    path = lab.folder / "a.h5"
    if request.param == "heap":
        write(path, t=variable_rows(ROWS, "int32"))
        settings = ""
    elif request.param == "offsets":
        write(path, t=np.concatenate(ROWS).astype("int32"), n=list(map(len, ROWS)))
        settings = "fields.t.lengths = 'n'"
    else:
        write(path, **{f"s{i}": np.array(row, "int32") for i, row in enumerate(ROWS)})
        settings = "objects = 's*'\nfields.t = '.'"
    return lab.serve(config=f"[dataset.default]\nfiles = 'a.h5'\n{settings}")


def test_padding(ragged):
    def padded(settings, **options):
        batch = ragged.everything(pad=settings, **options)
        return batch["t"].tolist(), batch["t_lengths"].tolist()

    assert padded(None) == ([[5, 6, 7, 0, 0], [0] * 5, [8, 0, 0, 0, 0], [9, 1, 3, 4, 2]], [3, 0, 1, 5])
    assert padded("value=-1,side=left,truncate=2") == ([[5, 6], [-1, -1], [-1, 8], [9, 1]], [2, 0, 1, 2])
    assert padded("t:multiple=4")[0][3] == [9, 1, 3, 4, 2, 0, 0, 0]
    assert padded("length=4,truncate=4", max_samples=1) == ([[5, 6, 7, 0]], [3])
    assert padded(None, slice="t=1::2") == ([[6, 0], [0, 0], [0, 0], [1, 4]], [1, 0, 0, 2])
    assert padded(None, slice="t=-2:", cast="t=float16") == ([[6, 7], [0, 0], [8, 0], [4, 2]], [2, 0, 1, 2])
    assert ragged.pull(ids="1")[0]["t"].shape == (1, 0)

    flat = ragged.everything(pad="flat", positions="t")
    assert (flat["t"].tolist(), flat["t_offsets"].tolist()) == ([5, 6, 7, 8, 9, 1, 3, 4, 2], [0, 3, 3, 4, 9])
    assert flat["t_positions"].tolist() == [1, 2, 3, 1, 1, 2, 3, 4, 5]

    for settings, message in [
        ("length=4", "longest sample has 5"),
        ("value=0.5", "not a value of int32"),
        ("value=3e9", "int32"),
        ("flat,length=5", "flat"),
        ("sdie=left", "'side'"),
    ]:
        assert message in ragged.refusal(pad=settings)
    assert "as short as 0" in ragged.refusal(slice="t=0")


def fairseq_positions(tokens, padding_idx):
    is_token = np.asarray(tokens) != padding_idx
    return np.cumsum(is_token, axis=1) * is_token + padding_idx


@pytest.mark.parametrize("side", ["left", "right"])
def test_masks_and_positions_of_ragged_rows(ragged, side):
    batch = ragged.everything(pad=f"side={side}", mask="t", positions="t", padding_idx="t=1", rename="t=ids")
    assert batch["ids"][2].tolist() == ([1, 1, 1, 1, 8] if side == "left" else [8, 1, 1, 1, 1])
    assert_same(batch["ids_mask"], batch["ids"] != 1)
    assert_same(batch["ids_positions"], fairseq_positions(batch["ids"], 1))
    # With no padding_idx, a token that equals the padding is still a token.
    by_length = ragged.everything(pad=f"side={side},value=1", mask="t", positions="t")
    assert by_length["t_mask"].sum(axis=1).tolist() == [3, 0, 1, 5]
    assert by_length["t_positions"][3].tolist() == [2, 3, 4, 5, 6]


def test_an_added_tensor_is_renamed_by_either_name_of_its_field(ragged):
    expected = ragged.everything(mask="t")["t_mask"]
    for name in ("t_mask", "ids_mask"):
        assert_same(ragged.everything(mask="t", rename=["t=ids", f"{name}=attention"])["attention"], expected)
    assert "renamed twice" in ragged.refusal(mask="t", rename=["t=ids", "t_mask=a", "ids_mask=b"])
    assert "no field 't_mask'" in ragged.refusal(rename=["t=ids", "t_mask=a"])


def test_masks_and_positions_of_rows_that_are_stored_padded(lab):
    tokens = np.array([[4, 5, 1, 1], [1, 1, 0, 7], [1, 1, 1, 1]], "int16")
    daemon = lab.serve(write(lab.folder / "a.h5", t=tokens, f=np.zeros((3, 4))))
    for cast in (None, "t=int64"):
        batch = daemon.everything(mask="t", positions="t", padding_idx="t=1", cast=cast)
        assert batch["t_positions"].tolist() == [[2, 3, 1, 1], [1, 1, 2, 3], [1, 1, 1, 1]]
        assert_same(batch["t_mask"], tokens != 1)
    assert_same(daemon.everything(positions="t")["t_positions"], fairseq_positions(tokens, 0))
    assert "one row of integers" in daemon.refusal(mask="f")


def test_the_table_of_lengths_follows_the_view(ragged):
    assert ragged.command("lengths", "default", "t").stdout == "0\t3\n1\t0\n2\t1\n3\t5\n"
    assert ragged.command("lengths", "default", "t", pad="truncate=2").stdout.split()[1::2] == ["2", "0", "1", "2"]
    assert "'t'" in error_line(ragged.command("lengths", "default", "u"))


def test_windows_of_variable_rows_and_blobs(lab):
    write(lab.folder / "a.h5", jpeg=variable_rows(ROWS, "uint8"), fixed=np.arange(8, dtype="uint8").reshape(4, 2))
    daemon = lab.serve(lab.folder / "a.h5")
    batch = daemon.everything(window="length=2,stride=2", cast="jpeg=int16", pad="value=-1")
    assert batch["jpeg"].tolist() == [[[5, 6, 7, -1, -1], [-1] * 5], [[8, -1, -1, -1, -1], [9, 1, 3, 4, 2]]]
    assert batch["jpeg_lengths"].tolist() == [[3, 0], [1, 5]]
    blobs = daemon.everything(window=3, cast=["jpeg=bytes", "fixed=bytes"])
    assert blobs["jpeg"].tolist() == [list(map(bytes, ROWS[:3])), list(map(bytes, ROWS[1:]))]
    assert blobs["fixed"][1].tolist() == [b"\2\3", b"\4\5", b"\6\7"]


def test_lengths_are_cached_so_a_restart_starts_no_helper(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file["t"] = np.arange(9)
        file.create_dataset("n", data=[4, 5], scaleoffset=0)  # Only a helper can read these.
        file.create_dataset("keep", data=[1], scaleoffset=0)
    config = "[dataset.default]\nfiles = 'a.h5'\nfields.t.lengths = 'n'\nsubsets.s.list = 'keep'"
    assert lab.serve(config=config).helpers_started() > 0
    daemon = lab.serve(config=config)
    assert daemon.everything(subset="s")["t"].tolist() == [[4, 5, 6, 7, 8]]
    assert daemon.helpers_started() == 0


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (3, 2, 4)}, {"chunks": (3, 2, 4), "compression": "gzip"}, {"scaleoffset": 0}]
)
def test_slices_equal_numpys(lab, options):
    values = np.arange(10 * 7 * 9, dtype="int32").reshape(10, 7, 9)
    daemon = lab.serve(write(lab.folder / "a.h5", options, x=values))
    for text in [
        "1:5",
        "::3, 2:",
        "-1",
        "..., 4",
        "[6, 0, 0, 3], 1:-1:2",
        ":, [8, -2]",
        "2, 3",
        "5:2",
        "-100:100",
        "3:, ...",
    ]:
        expected = eval(f"values[:, {text}]", {"values": values})
        for batch in daemon.pull(slice=f"x={text}", batch_size=4):
            assert_same(batch["x"], expected[batch.ids])
    assert_same(daemon.everything(slice="x=[1,0],[2,3]")["x"], values[:, [1, 0]][:, :, [2, 3]])
    assert_same(daemon.everything(window=4, slice="x=[3,0],1")["x"][2], values[[5, 2], 1])
    for text, message in [
        ("7", "size 7"),
        ("1,2,3", "2 dimensions"),
        ("::-1", "positive step"),
        ("a", "'a'"),
        ("[1", "'[1'"),
    ]:
        assert message in daemon.refusal(slice=f"x={text}")


def test_a_channel_list_decodes_only_the_chunks_that_it_touches(lab):
    values = np.arange(6 * 20 * 8, dtype="float32").reshape(6, 20, 8)
    daemon = lab.serve(write(lab.folder / "a.h5", {"chunks": (1, 1, 8), "compression": "gzip"}, x=values))
    assert_same(daemon.everything(slice="x=[17,2,17]")["x"], values[:, [17, 2, 17]])
    assert (daemon.dataset()["chunks"], daemon.dataset()["chunks_decoded"]) == ("120", "12")


def test_casts_equal_numpys_and_an_overflow_is_an_error(lab):
    halves = np.arange(2**16, dtype="uint16").view("float16")
    halves = halves[~np.isnan(halves)]
    finite = np.sort(halves[np.isfinite(halves)]).astype("float64")
    between = np.resize(np.concatenate([(finite[1:] + finite[:-1]) / 2, finite * 0.9997]), len(halves))
    counts = np.arange(len(halves)) - 100
    daemon = lab.serve(write(lab.folder / "a.h5", half=halves, between=between, count=counts))
    batch = daemon.everything(cast=["half=float64", "between=float16", "count=complex64"])
    assert_same(batch["half"], halves.astype("float64"))
    assert_same(batch["between"], between.astype("float16"))
    assert_same(batch["count"], counts.astype("complex64"))
    assert_same(daemon.everything(cast="between=int32")["between"], between.astype("int32"))

    assert "field 'count' of sample 228: 128 does not fit in int8" in daemon.refusal(cast="count=int8", shuffle="none")
    assert "-100 does not fit in uint64" in daemon.refusal(cast="count=uint64", shuffle="none")
    assert "inf does not fit in int64" in daemon.refusal(cast="half=int64")
    assert "can't be cast" in daemon.refusal(cast="count=str")
    assert "two fields named 'half'" in daemon.refusal(rename="count=half")


def test_each_file_is_unpacked_by_its_own_attributes(lab):
    for year, scale in [(2016, 0.5), (2017, 0.25)]:
        with h5py.File(lab.folder / f"{year}.nc", "w") as file:
            file["t2m"] = np.array([[2, -32767], [4, 8]], "int16")
            file["t2m"].attrs.update(
                scale_factor=np.float32([scale]), add_offset=np.float32(year), _FillValue=np.int16(-32767)
            )
    one_year = lab.serve(lab.folder / "2016.nc")
    assert one_year.everything()["t2m"].tolist() == [[2, -32767], [4, 8]]

    both = lab.serve(lab.folder)
    assert "2017.nc: 't2m' has another scale_factor" in both.refusal()
    expected = np.float32([[2017, np.nan], [2018, 2020], [2017.5, np.nan], [2018, 2019]])
    assert_same(both.everything(unpack="t2m")["t2m"], expected)
    assert_same(both.everything(unpack="t2m", window="length=2")["t2m"], expected.reshape(2, 2, 2))
    assert_same(lab.serve(config=lab.inspect(lab.folder / "*.nc")).everything()["t2m"], expected)


def test_unsigned_packing_and_attributes_that_are_no_numbers(lab):
    def write_years(**attributes):
        for year, scale in [(2016, 0.5), (2017, 2.0)]:
            with h5py.File(lab.folder / f"{year}.nc", "w") as file:
                file["v"] = np.array([10, -2, -1], "int8")
                file["v"].attrs.update(scale_factor=scale, **attributes)
        daemon = lab.serve(lab.folder)
        assert "another scale_factor" in daemon.refusal()
        return daemon

    served = write_years(_Unsigned="true", _FillValue=np.int8(-1)).everything(unpack="v")["v"]
    assert_same(served, [5, 127, np.nan, 20, 508, np.nan])
    assert "missing_value is not a number" in write_years(missing_value="none").refusal(unpack="v")


def test_single_items_of_variable_rows_and_an_explicit_padding_of_0(lab):
    daemon = lab.serve(write(lab.folder / "a.h5", t=variable_rows([[5, 6], [8]], "int32")))
    assert daemon.everything(slice="t=-1")["t"].tolist() == [6, 8]
    assert daemon.everything(pad="value=0", padding_idx="t=1")["t"].tolist() == [[5, 6], [8, 0]]


def test_a_slice_of_a_windows_rows_decodes_only_those(lab):
    daemon = lab.serve(write(lab.folder / "a.h5", {"chunks": (2,), "compression": "gzip"}, x=np.arange(80)))
    batches = daemon.pull(window="length=8,stride=8", slice="x=3", batch_size=1)
    assert all(batch["x"].tolist() == [8 * batch.ids[0] + 3] for batch in batches)
    assert daemon.dataset()["chunks_decoded"] == "10"


def test_subsets(lab):
    for number in range(2):
        x = np.arange(500) + 500 * number
        write(
            lab.folder / f"{number}.h5",
            {"compression": "gzip"},
            x=x,
            picked=[7, 3, 3, 499],
            even=x % 2 == 0,
            beyond=[500],
        )
    write(lab.folder / "split.h5", rows=[999, 0])
    config = """[dataset.default]
        files = "?.h5"
        fields = ["x"]
        subsets.picked = { list = "picked" }
        subsets.even = { list = "even" }
        subsets.listed = { list = "rows", file = "split.h5" }
        subsets.valid = { fraction = 0.1, seed = 4 }
        subsets.test = { fraction = [0.1, 0.3], seed = 4 }
        subsets.other = { fraction = 0.1, seed = 5 }
        subsets.train = { except = "valid" }
    """
    daemon = lab.serve(config=config)

    def members(subset, **options):
        batches = [
            b
            for rank in range(2)
            for b in daemon.pull(subset=subset, rank=rank, world_size=2, shuffle_bytes="2K", **options)
        ]
        assert all(batch["x"].tolist() == batch.ids for batch in batches)
        return sorted(valid_ids(batches))

    assert members("picked") == [3, 7, 499, 503, 507, 999]
    assert members("picked", skip_samples=1, max_samples=3) == [7, 499, 503]
    assert members("even") == list(range(0, 1000, 2))
    assert members("listed") == [0, 999]
    valid, test = members("valid"), members("test")
    assert (len(valid), len(test), set(valid) & set(test)) == (100, 200, set())
    assert valid == members("valid", seed=1) != members("other")
    assert sorted(valid + members("train")) == list(range(1000))

    assert "'even', 'listed'" in daemon.refusal(subset="val")
    assert "another subset" in daemon.refusal(subset="test", resume=daemon.pull(subset="valid")[0].state)
    assert "not in the subset" in daemon.refusal(subset="even", ids="1")
    assert "lists index 500" in lab.refusal(config=config + "subsets.bad.list = 'beyond'")


def test_ids_are_fetched_in_the_order_given(lab, shards):
    (batch,) = lab.serve(shards).pull(ids="999,0,303,0", slice="x=0", sources=True)
    assert batch["x"].tolist() == batch.ids == [999, 0, 303, 0]
    assert batch["source_file"].tolist() == [b"part-11.h5", b"part-1.h5", b"part-2.h5", b"part-1.h5"]
    assert batch["source_row"].tolist() == [242, 0, 3, 0]


def test_a_state_does_not_depend_on_the_shaping(lab, shards):
    daemon = lab.serve(shards)
    plain = daemon.pull()
    shaped = daemon.pull(resume=plain[4].state, fields="x", slice="x=:2", cast="x=float32", rename="x=z")
    assert [(batch.ids, batch.state) for batch in shaped] == [(batch.ids, batch.state) for batch in plain[5:]]
