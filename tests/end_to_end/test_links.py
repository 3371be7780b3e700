"""Links, virtual datasets and external storage, and how far they may lead."""

import resource
import shutil

import h5py
import numpy as np
import pytest

from harness import assert_same, write


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def write_virtual(path, sources, dtype="int64", name="v"):
    """The sources, each (file, array, rows), end to end, and then two rows that nothing maps."""
    layout = h5py.VirtualLayout((sum(rows for _, _, rows in sources) + 2, 3), dtype)
    first = 0
    for file, array, rows in sources:
        layout[first : first + rows] = h5py.VirtualSource(str(file), array, (rows, 3))
        first += rows
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout, **({} if np.dtype(dtype).hasobject else {"fillvalue": -1}))
    return path


def test_soft_and_external_links_and_cycles(lab, data):
    write(data / "sub" / "other.h5", **{"g/x": [1, 2]})
    with h5py.File(data / "main.h5", "w") as file:
        file["real/x"] = [3, 4]
        file["real/loop"] = file["real"]
        file["real/up"] = h5py.SoftLink("/")
        file["real/near"] = h5py.SoftLink("x")
        file["soft"] = h5py.SoftLink("/real/loop/up/real/near")
        file["far"] = h5py.ExternalLink("sub/other.h5", "/g")
        file["moved"] = h5py.ExternalLink("/no/such/folder/main.h5", "/far/x")
        file["bad/circle"] = h5py.SoftLink("/bad/circle")
        file["bad/dangling"] = h5py.SoftLink("/nowhere")
        file["bad/lost"] = h5py.ExternalLink("lost.h5", "/x")
    batch = lab.serve(data / "main.h5", fields="soft,moved,far/x").everything()
    assert {name: values.tolist() for name, values in batch.items()} == {
        "soft": [3, 4],
        "moved": [1, 2],
        "far/x": [1, 2],
    }
    assert len(lab.serve(config="[dataset.default]\nfiles = 'data/main.h5'\nobjects = 'real/**'").everything().ids) == 1
    for name, cause in [("circle", "circle"), ("dangling", "'/nowhere'"), ("lost", "lost.h5")]:
        assert cause in lab.refusal(data / "main.h5", fields=f"bad/{name}")
        assert f"bad/{name}" in lab.inspect(data / "main.h5")


def test_virtual_datasets_nest_and_hold_strings(lab, data):
    values = np.arange(60).reshape(20, 3)
    texts = np.array([[f"é{value}" for value in row] for row in values], h5py.string_dtype())
    write(data / "a%.h5", {"compression": "gzip"}, x=values[:8], s=texts)
    write(data / "sub" / "b.h5", x=values[8:].astype(">i2"))
    write_virtual(data / "sub" / "inner.h5", [("b.h5", "x", 12)])
    with h5py.File(data / "main.h5", "w") as file:
        file["link"] = h5py.ExternalLink("a%.h5", "x")
    write_virtual(data / "main.h5", [(".", "link", 8), (data / "sub" / "inner.h5", "v", 14)])
    write_virtual(data / "main.h5", [("a%%.h5", "s", 20)], h5py.string_dtype(), name="texts")
    assert "virtual dataset" in lab.inspect(data / "main.h5")
    for batch in lab.serve(data / "main.h5", fields="v").pull(batch_size=5):
        assert_same(batch["v"], np.concatenate([values, np.full((4, 3), -1)])[batch.ids])
    served = lab.serve(data / "main.h5", fields="texts").everything(slice="texts=[2,0]")["texts"]
    assert served.tolist() == [[row[2].encode(), row[0].encode()] for row in texts] + [[b"", b""]] * 2


def test_a_virtual_dataset_with_many_sources(lab, data):
    for number in range(60):
        write(data / "parts" / f"{number}.h5", x=np.full((4000, 3), number))
    write_virtual(data / "main.h5", [(f"parts/{number}.h5", "x", 4000) for number in range(60)])
    served = lab.serve(data / "main.h5").everything()["v"]
    assert_same(served[:-2, 1], np.repeat(np.arange(60), 4000))


@pytest.mark.parametrize(
    ("shape", "place_of"),
    [((2000, 2), lambda i: np.s_[i]), ((2, 2000), lambda i: np.s_[:, i]), ((4000, 2), lambda i: np.s_[i::2000])],
    ids=["rows", "columns", "interleaved"],
)
def test_2000_sources_need_no_more_than_1024_descriptors(lab, data, shape, place_of):
    expected = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    layout = h5py.VirtualLayout(expected.shape, expected.dtype)
    for number in range(2000):
        part = expected[place_of(number)]
        write(data / "parts" / f"{number}.h5", x=part)
        layout[place_of(number)] = h5py.VirtualSource(f"parts/{number}.h5", "x", part.shape)
    with h5py.File(data / "main.h5", "w") as file:
        file.create_virtual_dataset("v", layout)
    daemon = lab.serve(data / "main.h5", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    assert_same(daemon.everything()["v"], expected)
    assert_same(daemon.everything(slice="v=1::3")["v"], expected[:, 1::3])


def test_a_lost_source_is_named_with_a_cached_index_and_at_read_time(lab, data):
    def write_source(name, array="x"):
        return write(data / "parts" / name, **{array: np.ones((4, 3), int)})

    write_source("a.h5")
    source = write_source("b.h5")
    path = write_virtual(data / "main.h5", [("parts/a.h5", "x", 4), ("parts/b.h5", "x", 4)])
    unread, read = lab.serve(path), lab.serve(path)
    assert read.pull()
    source.unlink()
    for error in (unread.refusal(), read.refusal(), lab.refusal(path)):
        assert "parts/b.h5" in error
    write_source("b.h5", array="renamed")
    assert "its source 'x' in parts/b.h5: there is no such array" in lab.refusal(path)
    source.write_text("no longer HDF5")
    assert "b.h5: not an HDF5 file" in lab.refusal(path)


@pytest.mark.parametrize("part", [slice(None), slice(2, 8)], ids=["whole", "part"])
def test_a_source_that_has_shrunk_is_refused(lab, data, part):
    source = h5py.VirtualSource("a.h5", "x", (8,))
    source = source if part.stop is None else source[part]
    layout = h5py.VirtualLayout(source.shape, int)
    layout[:] = source
    with h5py.File(data / "main.h5", "w") as file:
        file.create_virtual_dataset("v", layout)
    write(data / "a.h5", x=np.arange(8))
    assert lab.serve(data / "main.h5").everything()["v"].tolist() == list(range(8))[part]
    write(data / "a.h5", x=np.arange(7), next=np.arange(100))
    assert "its source 'x' in a.h5: it has shape [7]" in lab.refusal(data / "main.h5")


def test_a_parent_folder_is_that_of_the_real_one(lab):
    write(lab.folder / "real" / "raw" / "s.h5", x=np.ones((2, 3), int))
    write(lab.folder / "project" / "raw" / "s.h5", x=np.zeros((2, 3), int))
    (lab.folder / "real" / "v").mkdir()
    (lab.folder / "project" / "v").symlink_to("../real/v")
    with h5py.File(write_virtual(lab.folder / "real" / "v" / "a.h5", [("../raw/s.h5", "x", 2)]), "a") as file:
        file["link"] = h5py.ExternalLink("../raw/s.h5", "x")
    for field in ("v", "link"):
        daemon = lab.serve(config=f"[dataset.default]\nfiles = 'project/v'\nfields = '{field}'\nallow_folders = '.'")
        assert daemon.everything()[field][:2].tolist() == [[1, 1, 1]] * 2


def test_external_storage(lab, data):
    values = np.arange(30, dtype=">i4").reshape(10, 3)
    (data / "one.bin").write_bytes(b"head" + values.tobytes()[:50])
    (data / "two.bin").write_bytes(values.tobytes()[50:])
    with h5py.File(data / "main.h5", "w") as file:
        file.create_dataset("x", (10, 3), ">i4", external=[("one.bin", 4, 50), ("two.bin", 0, h5py.h5f.UNLIMITED)])
    assert_same(lab.serve(data / "main.h5").everything()["x"], values)
    (data / "two.bin").write_bytes(bytes(69))
    assert "two.bin is truncated" in lab.refusal(data / "main.h5")


@pytest.mark.parametrize("kind", ["link", "virtual", "raw", "through a symlink"])
def test_other_folders_are_entered_only_if_allowed(lab, data, kind):
    values = np.arange(12).reshape(4, 3)
    outside = write(lab.folder / "data-private" / "x.h5", x=values)
    if kind == "virtual":
        write_virtual(data / "main.h5", [(outside, "x", 4)])
    with h5py.File(data / "main.h5", "a") as file:
        if kind == "link":
            file["v"] = h5py.ExternalLink("../data-private/x.h5", "x")
        elif kind == "raw":
            values.tofile(outside)
            file.create_dataset("v", (4, 3), int, external=[(str(outside), 0, 96)])
        elif kind == "through a symlink":
            (data / "inside").symlink_to(outside.parent)
            file["v"] = h5py.ExternalLink("inside/x.h5", "x")
    error = lab.refusal(data / "main.h5")
    assert f"{outside}, outside the dataset's folders" in error
    assert "allow_folders" in error
    daemon = lab.serve(config="[dataset.default]\nfiles = 'data/main.h5'\nallow_folders = ['data-private']")
    assert_same(daemon.everything()["v"][:4], values)


def test_the_fingerprint_covers_sources_wherever_they_lie(lab, data):
    write(data / "parts" / "a.h5", x=np.ones((4, 3), int))
    state = lab.serve(write_virtual(data / "main.h5", [("parts/a.h5", "x", 4)])).pull(batch_size=1)[0].state
    copy = shutil.copytree(data, lab.folder / "copy")
    assert len(lab.serve(copy / "main.h5").pull(resume=state, batch_size=1)) == 5
    write(copy / "parts" / "a.h5", x=np.zeros((4, 3), int))
    assert "other data" in lab.serve(copy / "main.h5").refusal(resume=state)
