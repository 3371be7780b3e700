"""Zarr stores that other projects wrote. Every array equals zarr-python's, or is refused by name."""

import json
import os
from pathlib import Path

import pytest
import zarr

from harness import ROOT, Batch, error_line
from zarr_values import assert_equals_zarr

CORPUS = Path(os.environ.get("SHARDFEED_FORMAT_CORPUS", ROOT.parent / "shared" / "format-corpus")) / "zarr"
MARKS = ("zarr.json", ".zgroup", ".zarray")


def array_folders():
    described = [path for path in CORPUS.rglob("zarr.json") if json.loads(path.read_text())["node_type"] == "array"]
    return sorted(path.parent for path in (*described, *CORPUS.rglob(".zarray")))


def store_of(folder):
    while any((folder.parent / mark).exists() for mark in MARKS):
        folder = folder.parent
    return folder


@pytest.mark.skipif(not CORPUS.exists(), reason="SHARDFEED_FORMAT_CORPUS is not set")
@pytest.mark.filterwarnings("ignore")
def test_every_array_equals_zarr_pythons_or_is_refused_by_name(lab):
    config, cases, unknown = "", [], []
    for folder in array_folders():
        try:
            values = zarr.open_array(folder, mode="r")[...]
        except (ValueError, KeyError, TypeError, NotImplementedError, RuntimeError):
            values = None
        store = store_of(folder)
        path = "data" if store == folder else str(folder.relative_to(store))
        for member in getattr(getattr(values, "dtype", None), "names", None) or [None]:
            field = json.dumps(f"{path}/{member}" if member else path)
            config += f'[dataset.d{len(cases)}]\nfiles = "{store}"\nlayout = "objects"\nfields.v = {field}\n'
            cases.append((folder, store, values[member] if member else values))
    daemon = lab.serve(config=config)
    served, refused, wrong = 0, [], []
    for number, (folder, store, values) in enumerate(cases):
        result = daemon.command("pull", f"d{number}", json=True, values=True)
        if values is None:
            unknown.append(f"{folder.relative_to(CORPUS)}: {'served' if result.returncode == 0 else 'refused'}")
        elif result.returncode != 0:
            assert store.name in error_line(result)
            refused.append(error_line(result))
        else:
            try:
                assert_equals_zarr(Batch(result.stdout)["v"], [values] if isinstance(values, str) else values[None])
                served += 1
            except AssertionError as error:
                wrong.append(f"{folder}: {error!r:.300}")
    print(f"{served} arrays served, {len(refused)} refused; zarr-python can't read {unknown}", *refused, sep="\n")
    assert wrong == [], "\n".join(wrong)
    assert served >= 0.95 * (served + len(refused))
