"""The wheel, as a user gets it."""

import os
import re
import shutil
import site
import sys
import zipfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

from harness import BUILD, ROOT, SERVER, Daemon, in_namespaces, succeed, words, write

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "build" / "dist").glob("shardfeed-*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """An environment with nothing but the wheel, in a folder whose name needs care."""
    folder = tmp_path_factory.mktemp("clean") / "a b;c"
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    succeed(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--no-deps", wheel)
    return folder


def packages_of(installed):
    (folder,) = installed.glob("lib/python*/site-packages")
    return folder


def test_it_needs_numpy_alone_is_typed_and_has_each_librarys_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
        index = [line.split("\t") for line in archive.read("shardfeed/licenses/INDEX").decode().splitlines()[2:]]
    assert re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata, re.MULTILINE) == ["numpy"]
    assert "shardfeed/py.typed" in names
    assert "-py3-none-" in wheel.name
    terms = {row[0]: f"shardfeed/licenses/{row[1]}" for row in index}
    libraries = re.findall(
        r"^shardfeed/lib/(?:shardfeed/tokens/packages/(?=\w+/)|(?!shardfeed/))([^/\n]+)", "\n".join(names), re.MULTILINE
    )
    assert {"libc.so.6", "ld.so", "tokenizers", "jinja2"} <= set(libraries)
    assert all(terms[library] in names for library in libraries)


def test_both_programs_work_in_an_otherwise_empty_root(lab, shards, installed):
    root = lab.folder / "root"
    shutil.copytree(packages_of(installed) / "shardfeed", root / "sf")
    shutil.copytree(shards, root / "data")
    inside = [*in_namespaces("mount"), "chroot", root]
    with (lab.folder / "log").open("w") as log:
        process = lab.start(
            words(*inside, "/sf/bin/shardfeed-server", "/data", listen="127.0.0.1:0", cache_dir=""), stderr=log
        )
    address = Daemon(process, lab.folder / "log", lab).wait_until_ready().address
    expected = lab.serve(shards).command("pull", "default", json=True).stdout
    for transport in ("auto", "grpc"):
        assert (
            succeed(*inside, "/sf/bin/shardfeed", "pull", "default", server=address, json=True, transport=transport)
            == expected
        )
    assert Path(f"/proc/{process.pid}/comm").read_text() == "shardfeed-serve\n"
    assert sorted(path.name for path in root.iterdir()) == ["data", "sf"]


def test_the_hosts_libraries_do_not_reach_the_programs_but_plug_ins_do(lab, installed, rng):
    (lab.folder / "libz.so.1").write_text("not a library")
    values = rng.integers(0, 9, (50, 64))
    path = write(lab.folder / "bz2.h5", dict(hdf5plugin.BZip2()), x=values)
    variables = {
        "LD_LIBRARY_PATH": str(lab.folder),
        "LD_PRELOAD": "libz.so.1",
        "HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH,
    }
    process = lab.start(
        words(packages_of(installed) / "shardfeed/bin/shardfeed-server", path, listen="127.0.0.1:0"), variables
    )
    daemon = Daemon(process, path, lab).wait_until_ready()
    np.testing.assert_array_equal(daemon.everything()["x"], values)


def test_it_opens_the_latest_format_of_hdf5_2_with_debians_plug_ins(lab, installed, rng):
    if not (BUILD / "hdf5").exists() and os.environ.get("CI") != "true":
        pytest.skip("this build has the system's HDF5")
    assert h5py.version.hdf5_version_tuple >= (2,)
    values, text = rng.integers(0, 9, (50, 64)), np.array([f"row {i}" for i in range(50)], object)
    with h5py.File(lab.folder / "latest.h5", "w", libver="latest") as file:
        for name, (most, options) in {
            "fixed": ((50, 64), {"compression": "gzip", "shuffle": True, "fletcher32": True}),
            "growing": ((None, 64), {"compression": "lzf"}),
            "widening": ((50, None), {"compression": "gzip"}),
            "both": ((None, None), {"scaleoffset": 0}),
            "plug_in": ((50, 64), {**hdf5plugin.LZ4(), "scaleoffset": 0}),  # So the library decodes both.
        }.items():
            file.create_dataset(name, data=values, chunks=(7, 16), maxshape=most, **options)
        file.create_dataset("whole", data=values, chunks=values.shape, compression="gzip")
        file.create_dataset("text", data=text, dtype=h5py.string_dtype(), compression="gzip")
    (plug_in,) = Path("/usr/lib").glob("*/hdf5/serial/plugins/libh5lz4.so")
    assert "libhdf5_serial" in succeed("ldd", plug_in)
    assert list((packages_of(installed) / "shardfeed/lib").glob("libhdf5_serial.so.*"))
    for program in (packages_of(installed) / "shardfeed/bin/shardfeed-server", SERVER):
        process = lab.start(words(program, lab.folder / "latest.h5", listen="127.0.0.1:0", cache_dir=""))
        batch = Daemon(process, lab.folder / "latest.h5", lab).wait_until_ready().everything()
        assert [each.decode() for each in batch.pop("text")] == text.tolist()
        assert len(batch) == 6
        for served in batch.values():
            np.testing.assert_array_equal(served, values)


def test_it_gives_both_commands_and_runs_the_example_outside_the_checkout(lab, installed, monkeypatch):
    demo = [ROOT / "client/examples/demo.py", "--programs", installed / "bin", "--folder", lab.folder]
    # Its own folder comes first, so only numpy and torch come from the tests' environment.
    (packages_of(installed) / "others.pth").write_text("\n".join(site.getsitepackages()))
    assert "Each of the 60,000 images came exactly once" in succeed(sys.executable, *demo)

    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Threads that spin for each other crawl on a busy machine.
    shutil.copy(ROOT / "client/examples/train_fashion.py", lab.folder)
    interpreter = installed / "bin" / "python"
    assert succeed(interpreter, "-c", "import shardfeed; print(shardfeed.__file__)").startswith(str(installed))
    for epochs in (1, 2):
        output = succeed(interpreter, "train_fashion.py", "data", epochs=epochs, checkpoint="saved.pt")
        assert float(re.search(rf"epoch {epochs - 1}: ([\d.]+)% of 5,000", output)[1]) > 80
