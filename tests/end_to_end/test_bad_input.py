"""Each gets one line with the thing, the cause and the way out, and the daemon goes on serving the rest."""

import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import CLIENT, PATIENCE, SERVER, Batch, error_line, run, write


def assert_names(text, *parts):
    for part in parts:
        assert str(part) in text


def patch(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))


def truncate(folder):
    path = write(folder / "b.h5", x=np.arange(1000))
    os.truncate(path, path.stat().st_size - 100)


def declare_huge_shape(folder):
    with h5py.File(folder / "b.h5", "w") as file:
        file.create_dataset("x", (2**60,), "int64", chunks=(1024,))


def crash_a_writer(folder, after="os._exit(0)"):
    script = f"import h5py, os, sys; f = h5py.File(sys.argv[1], 'w', libver='v110'); f['x'] = [1]; {after}"
    subprocess.run([sys.executable, "-c", script, folder / "b.h5"], check=True)
    return folder / "b.h5"


def write_too_new(folder):
    """A superblock of a version that no libhdf5 has yet."""
    patch(write(folder / "b.h5", x=np.arange(5)), b"\x89HDF\r\n\x1a\n\0", b"\x89HDF\r\n\x1a\n\x09")


BAD_FILES = {
    "not HDF5": (lambda d: (d / "b.h5").write_text("x,y\n1,2\n"), ["b.h5", "not an HDF5 file"]),
    "no bytes": (lambda d: (d / "b.h5").touch(), ["b.h5", "not an HDF5 file"]),
    "truncated": (truncate, ["b.h5", "truncated"]),
    "a pipe": (lambda d: os.mkfifo(d / "b.h5"), ["b.h5", "not a regular file"]),
    "a dangling link": (lambda d: (d / "b.h5").symlink_to("gone.h5"), ["b.h5", "No such file"]),
    "another type": (
        lambda d: write(d / "b.h5", x=np.zeros(5, "float32")),
        ["b.h5", "'x' is float32", "a.h5", "int64"],
    ),
    "another rank": (lambda d: write(d / "b.h5", x=np.zeros((5, 2), int)), ["b.h5", "[5, 2]", "a.h5", "[5]"]),
    "an array missing": (lambda d: write(d / "b.h5", z=np.arange(5)), ["b.h5", "'x'", "no such array", "'z'"]),
    "an array more": (lambda d: write(d / "b.h5", x=np.arange(5), z=np.arange(5)), ["a.h5", "'z'"]),
    "a huge shape": (declare_huge_shape, ["b.h5", "'x'", 2**60]),
    "left open": (crash_a_writer, ["b.h5", "open for writing", "h5clear"]),
    "too new": (write_too_new, ["b.h5", "too new", "libhdf5 "]),
    "long double": (lambda d: write(d / "b.h5", x=np.zeros(5, np.longdouble)), ["b.h5", "'x'", "-bit float"]),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_fails_only_its_own_dataset(lab, shards, fault):
    make, parts = BAD_FILES[fault]
    folder = write(lab.folder / "bad" / "a.h5", x=np.arange(5)).parent
    make(folder)
    assert_names(lab.refusal(folder), *parts)
    daemon = lab.serve(shards, config=f"[dataset.bad]\nfiles = ['{folder}']")
    assert_names(daemon.refusal("bad"), "dataset 'bad'", *parts)
    assert_names(daemon.command("datasets").stdout, "bad: failed", *parts)
    assert len(daemon.pull()) == 32


def test_what_a_crashed_writer_had_flushed_is_read(lab):
    assert lab.serve(crash_a_writer(lab.folder, "f.flush(); os._exit(0)")).everything()["x"].tolist() == [1]


def test_no_file_matches(lab, shards):
    assert_names(lab.refusal(shards / "train-*.h5"), "train-*.h5", "no file matches")
    assert_names(lab.refusal(shards, lab.folder / "typo.h5"), "typo.h5", "no file matches")
    assert_names(lab.refusal(lab.folder), lab.folder, "no file in this folder", "**/*.h5")
    assert_names(lab.refusal("gopher://127.0.0.1/a.h5"), "gopher://", "not served")


def test_fields_of_unequal_length_or_width(lab):
    path = write(lab.folder / "part-3.h5", image=np.zeros((10_000, 2)), label=np.zeros(9_999))
    assert lab.refusal(path).endswith(
        "part-3.h5: 'label' has 9,999 rows but 'image' has 10,000; choose fields of equal length with --fields"
    )
    assert len(lab.serve(path, fields="image").everything().ids) == 10_000
    wider = write(lab.folder / "part-4.h5", image=np.zeros((5, 3)))
    assert_names(lab.refusal(path, wider, fields="image"), "part-4.h5", "[5, 3]", "[10000, 2]", "ragged = [1]")


def test_files_with_no_rows_are_fine(lab):
    write(lab.folder / "d" / "1.h5")
    write(lab.folder / "d" / "2.h5", x=[])
    assert "no samples" in lab.serve(lab.folder / "d").refusal()
    write(lab.folder / "d" / "3.h5", x=np.ones((2, 3), "uint8"))
    assert lab.serve(lab.folder / "d").everything()["x"].tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"compression": "gzip"}, "not gzip data"),
        ({"fletcher32": True}, "checksum"),
        ({"compression": "lzf", "fletcher32": True}, "checksum"),
    ],
)
def test_a_damaged_chunk_ends_only_the_streams_that_need_it(lab, options, cause):
    path = write(lab.folder / "a.h5", {"chunks": (100,), **options}, x=np.arange(1000) // 3, y=np.arange(1000))
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(7)
    with path.open("r+b") as raw:
        raw.seek(chunk.byte_offset + chunk.size // 2)
        raw.write(b"\x55\xaa")
    daemon = lab.serve(path)
    result = daemon.command("pull", "default", shuffle="none", batch_size=100, json=True, job="j")
    assert len(result.stdout.splitlines()) == 7
    assert_names(error_line(result), "a.h5", "'x'", "chunk at [700]", cause)
    assert cause in daemon.job("j")["streams"][0]["error"]
    assert daemon.pull(fields="y")
    assert daemon.pull(max_samples=700)


@pytest.mark.parametrize("size", [2**20 - 1, 2**20 + 1, 2**30], ids=["short", "long", "a bomb"])
def test_a_chunk_that_inflates_to_another_size(lab, size):
    squeezer = zlib.compressobj(1 if size < 2**30 else 6)
    stored = (
        b"".join(squeezer.compress(bytes(min(2**24, size - at))) for at in range(0, size, 2**24)) + squeezer.flush()
    )
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file.create_dataset("x", (2**20,), "uint8", chunks=(2**20,), compression="gzip").id.write_direct_chunk(
            (0,), stored
        )
    daemon = lab.serve(lab.folder / "a.h5", memory="8M")
    assert_names(daemon.refusal(), "a.h5", "'x'", "damaged", "1,048,576")
    assert daemon.peak_memory() < 300 * 2**20


def test_a_damaged_heap(lab):
    path = write(lab.folder / "a.h5", text=np.array(["one", "two"], h5py.string_dtype()))
    patch(path, b"GCOL", b"LOCG")
    assert_names(lab.serve(path).refusal(), "a.h5", "'text'", "damaged")


def test_a_huge_unwritten_array_of_strings(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file.create_dataset("text", (2**29,), h5py.string_dtype(), chunks=(1024,))
    assert_names(lab.refusal(lab.folder / "a.h5"), "a.h5", "'text'", "far more than the file can hold")


def test_a_file_that_hangs_libhdf5_shows_progress_and_holds_up_no_other_dataset(lab, shards):
    """An object of size 0 in a global heap keeps the library walking on the spot."""
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file["x"] = [1]
        file.attrs["note"] = "text"
    data = bytearray((lab.folder / "a.h5").read_bytes())
    free_space = data.index(b"GCOL") + 16 + 16 + 8
    data[free_space : free_space + 16] = bytes(16)
    (lab.folder / "a.h5").write_bytes(data)
    daemon = lab.serve(shards, config="[dataset.slow]\nfiles = 'a.h5'")
    assert "slow: being indexed, 0 of 1 file done" in daemon.command("datasets").stdout
    assert daemon.pull()
    assert_names(daemon.refusal("slow"), "a.h5", "libhdf5 hangs")
    assert "dataset 'slow': indexed 0 of 1 file" in daemon.log


def test_a_file_that_crashes_libhdf5(lab):
    """A B-tree node that is its own child makes the library recurse until its stack ends."""
    path = write(lab.folder / "a.h5", x=[1])
    data = bytearray(path.read_bytes())
    node = data.index(b"TREE")
    data[node + 5] = 1
    data[node + 32 : node + 40] = struct.pack("<Q", node)
    path.write_bytes(data)
    assert_names(lab.refusal(path), "a.h5", "damaged")


def test_random_damage_to_metadata_never_crashes_the_daemon(lab, rng):
    with h5py.File(lab.folder / "sound.h5", "w") as file:
        file.create_dataset("x", data=np.arange(400).reshape(100, 4), chunks=(7, 3), compression="gzip", shuffle=True)
        file["t"] = np.zeros(100, [("a", "i2", 3), ("b", "S2")])
        file["s"] = np.array(["ab"] * 100, h5py.string_dtype())
    sound, config = np.fromfile(lab.folder / "sound.h5", "uint8"), ""
    for number in range(60):
        damaged = sound.copy()
        places = rng.choice(np.flatnonzero(sound[:2500]), 2) + rng.integers(0, 3, 2)
        damaged[places] = rng.integers(0, 256, 2)
        damaged.tofile(lab.folder / f"{number}.h5")
        config += f"[dataset.d{number}]\nfiles = '{number}.h5'\n"
    daemon = lab.serve(lab.folder / "sound.h5", config=config, memory="64M")
    results = [daemon.command("pull", f"d{number}", steps=4) for number in range(60)]
    assert len([error_line(result) for result in results if result.returncode]) > 10
    assert len(daemon.pull()) == 4


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=["read directly", "cached"])
@pytest.mark.parametrize("change", ["rewritten", "replaced", "removed", "cut"])
def test_a_file_that_changes_while_it_is_served(lab, shards, options, change):
    path = write(lab.folder / "a.h5", options, x=np.arange(5000))
    daemon = lab.serve(shards, config=f"[dataset.changing]\nfiles = '{path}'")
    client = daemon.start_pull("changing", epochs=10**9)
    client.stdout.readline()
    if change == "rewritten":
        with h5py.File(path, "a") as file:
            file["x"][17] = -1
    elif change == "replaced":
        write(lab.folder / "new.h5", options, x=-np.arange(5000)).replace(path)
    elif change == "removed":
        path.unlink()
    else:
        os.truncate(path, 3000)
    _, error = client.communicate(timeout=PATIENCE)
    assert client.returncode == 1
    assert_names(error, "a.h5", "while it was being served")
    assert_names(daemon.refusal("changing"), "a.h5", "while it was being served")
    assert daemon.pull()


def test_a_file_that_is_cut_under_its_mapping(lab, shards):
    path = write(lab.folder / "a.h5", x=np.ones((500, 4096), "int32"))
    daemon = lab.serve(shards, config=f"[dataset.changing]\nfiles = '{path}'")
    client = daemon.start_pull("changing", epochs=10**9, batch_size=8)
    mappings = Path(f"/proc/{daemon.process.pid}/maps")
    lines = [client.stdout.readline() for _ in range(200)]
    assert str(path) in mappings.read_text()
    os.truncate(path, path.stat().st_size // 2)
    lines += client.stdout
    assert_names(client.stderr.read(), "a.h5", "while it was being served")
    for batch in map(Batch, lines):
        assert batch.json["fields"]["x"]["crc32"] == zlib.crc32(np.ones((len(batch.ids), 4096), "int32"))
    assert daemon.pull()


def test_bad_requests(lab, shards):
    daemon = lab.serve(shards)
    assert_names(daemon.refusal("trian"), "'trian'", "choose from 'default'")
    for options, parts in [
        ({"fields": "x,z"}, ["'z'", "'x' and 'y'"]),
        ({"fields": "x,x"}, ["two fields named 'x'"]),
        ({"rank": 4, "world_size": 4}, ["rank 4", "world size 4"]),
        ({"rank": -1}, ["--rank", "'-1'"]),
        ({"world_size": 0}, ["--world-size"]),
        ({"world_size": 2**32 + 1}, ["--world-size"]),
        ({"worker_id": 2, "num_workers": 2}, ["worker 2", "--worker-id"]),
        ({"num_workers": 0}, ["--num-workers"]),
        ({"batch_size": 0}, ["--batch-size"]),
        ({"batch_size": 2**64}, ["--batch-size"]),
        ({"batch_size": "1.5"}, ["--batch-size"]),
        ({"epochs": 0}, ["--epochs"]),
        ({"epoch": 2**64 - 1}, ["--epoch"]),
        ({"lanes": 0}, ["lanes"]),
        ({"shuffle": "random"}, ["'random'", "none, global, block or shard"]),
        ({"shuffle_bytes": "1X"}, ["--shuffle-bytes", "'1X'"]),
        ({"skip_samples": 1000}, ["--skip-samples"]),
        ({"ids": "5,1000"}, ["sample 1000"]),
        ({"ids": "5", "seed": 1}, ["--seed", "--ids"]),
        ({"bach_size": 4}, ["--bach-size"]),
        ({"env": {"RANK": "one"}}, ["RANK", "'one'"]),
    ]:
        assert_names(daemon.refusal(**options), *parts)
    assert len(daemon.pull()) == 32


def test_bad_states(lab, shards):
    daemon = lab.serve(shards)
    state = daemon.pull(seed=3, steps=1)[0].state
    for damaged in (state[:-1], state[:9] + state[10:], state.upper(), "hello"):
        assert_names(daemon.refusal(resume=damaged), "damaged", "--epoch")
    for options, name in [
        ({"seed": 4}, "seed 4"),
        ({"shuffle": "none"}, "shuffle"),
        ({"max_samples": 500}, "sample range"),
        ({"epoch": 1}, "epoch 1"),
    ]:
        assert_names(daemon.refusal(resume=state, **options), name, "--on-change next-epoch")
    assert daemon.pull(resume=f" {state}\n", seed=3, steps=1)[0].step == 1

    regenerated = shutil.copytree(shards, lab.folder / "regenerated")
    with h5py.File(regenerated / "part-2.h5", "a") as file:
        file["y"][0] = 99
    assert_names(lab.serve(regenerated).refusal(resume=state), "other data", "--on-change next-epoch")


def test_bad_flags(lab, shards):
    for options, part in [
        ({"memory": "lots"}, "--memory"),
        ({"memory": 0}, "--memory"),
        ({"listen": "50551"}, "HOST:PORT"),
        ({"listen": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"listen": f"unix:{lab.folder}/none/s"}, "No such file"),
        ({"listen": f"unix:{shards}/part-1.h5"}, "not a socket"),
        ({"fields": "x,x"}, "twice"),
        ({"fields": "nope"}, "'x' and 'y'"),
        ({"config": shards / "part-1.h5"}, "not a configuration"),
        ({"config": shards / "none.toml"}, "No such file"),
        ({"config": shards}, "directory"),
    ]:
        assert part in lab.refusal(shards, **options)
    assert "nothing to serve" in error_line(run(SERVER))
    assert "HOST:PORT" in error_line(run(CLIENT, "status", server="http://localhost"))


def test_a_flag_with_an_empty_value_does_not_take_the_next_word(lab, shards):
    daemon = lab.serve(shards)
    assert daemon.pull(job="", seed=3) == daemon.pull(seed=3)
    assert "damaged" in daemon.refusal(resume="", seed=3)
