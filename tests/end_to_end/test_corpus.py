"""Public files that other projects wrote. Every array equals h5py's, or is refused by name."""

import collections
import os
import re
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

from h5py_values import assert_equals_h5py, dataset_table, member_type, members
from harness import Batch, error_line

CORPUS = os.environ.get("SHARDFEED_CORPUS")
MOST_ELEMENTS = 1_000_000


def arrays_of(file):
    """Each array, or member of one, as (path, dataset, member)."""
    datasets = []
    file.visititems(lambda path, item: datasets.append((path, item)) if isinstance(item, h5py.Dataset) else None)
    return [("/".join((path, *member)), item, member) for path, item in datasets for member in members(item.dtype)]


def is_numeric_or_string(dataset, member):
    return h5py.check_ref_dtype(member_type(dataset.dtype, member)) is None


def check_array(daemon, name, file, path, dataset, member):
    """Returns None if it is served, and else the reason."""
    is_large = dataset.size is not None and dataset.size > MOST_ELEMENTS
    rows = max(1, MOST_ELEMENTS * dataset.shape[0] // dataset.size) if is_large else 1
    result = daemon.command("pull", name, values=True, shuffle="none", batch_size=rows, steps=1)
    if result.returncode != 0:
        line = error_line(result)
        assert file.name in line
        assert path.rsplit("/", len(member))[0].rsplit("/")[-1] in line
        return re.sub(r"\(.*?\)|\d+|'.*?'", "", line.split("': ")[-1].split("; ")[0])
    batch = Batch(result.stdout)
    if dataset.shape is None or dataset.size == 0:
        assert batch["v"].size == 0
    elif is_large:
        assert_equals_h5py(batch, dataset[:rows], dataset.dtype, member)
    else:
        try:
            values = dataset[...]
        except OSError:
            return "served, but h5py can't read it"
        assert_equals_h5py(batch, np.asarray(values)[None], dataset.dtype, member)
    return None


@pytest.mark.long
@pytest.mark.skipif(not CORPUS, reason="SHARDFEED_CORPUS is not set")
@pytest.mark.parametrize("plug_ins", [False, True], ids=["bare", "with_plug_ins"])
def test_every_array_equals_h5pys_or_is_refused_by_name(lab, plug_ins):
    files = [path for path in sorted(Path(CORPUS).glob("*/*")) if h5py.is_hdf5(path)]
    served, refused, wrong = 0, collections.Counter(), []
    for file in files:
        with h5py.File(file) as opened:
            arrays = arrays_of(opened)
            if plug_ins:  # Only these can fare differently.
                arrays = [array for array in arrays if array[1].id.get_create_plist().get_nfilters()]
            if not arrays:
                continue
            is_large = [(dataset.size or 0) > MOST_ELEMENTS for _, dataset, _ in arrays]
            config = "".join(dataset_table(f"d{i}", file, array[0], not is_large[i]) for i, array in enumerate(arrays))
            with h5py.File(lab.folder / "fine.h5", "w") as fine:  # Keeps the daemon up if all else is refused.
                fine["v"] = [1]
            env = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH} if plug_ins else {}
            daemon = lab.serve(lab.folder / "fine.h5", config=config, env=env, memory="4G")
            for i, (path, dataset, member) in enumerate(arrays):
                try:
                    reason = check_array(daemon, f"d{i}", file, path, dataset, member)
                except AssertionError as error:
                    wrong.append(f"{file}: {path}: {error}")
                    continue
                if reason is None:
                    served += 1
                else:
                    refused[reason, is_numeric_or_string(dataset, member)] += 1
            assert daemon.stop() == 0
    counted = served + sum(count for (_, counts), count in refused.items() if counts)
    print(f"\n{len(files)} files: served {served} of {counted} numeric and string arrays")
    for (reason, counts), count in refused.most_common():
        print(f"{count:5}  {reason}{'' if counts else ' (not numeric or string)'}")
    assert not wrong, "\n".join(wrong)
    assert served >= 0.97 * counted
