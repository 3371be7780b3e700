"""Compares whole arrays, as served, with what h5py reads."""

import json

import h5py
import numpy as np

from harness import assert_same


def members(dtype, prefix=()):
    """The paths of a type's members, as the daemon flattens it."""
    dtype = dtype.base
    is_matlab_complex = dtype.names == ("real", "imag") and dtype[0].kind == "f" and dtype[0].itemsize in (4, 8)
    if dtype.names is None or is_matlab_complex:
        return [prefix]
    return [path for name in dtype.names for path in members(dtype[name], (*prefix, name))]


def member_type(dtype, member):
    for name in member:
        dtype = dtype.base[name]
    return dtype.base


def dataset_table(name, file, path, whole, axis=0):
    """A configuration with one field, `v`. With `whole` the array is one sample, and else its rows are."""
    layout = "objects" if whole else "rows"
    field = f"{{ path = {json.dumps(path)}, axis = {axis} }}"
    settings = f"layout = '{layout}'\nconventions = false\nfields.v = {field}\n"  # h5py reads bookkeeping as data.
    return f"[dataset.{name}]\nfiles = [{json.dumps(str(file))}]\n{settings}"


def assert_equals_h5py(batch, values, dtype, member):
    """`values` is what h5py read, with a first dimension that counts the batch's samples."""
    for name in member:
        values = values[name]
    dtype, served = member_type(dtype, member), batch["v"]
    if dtype.names:
        assert_same(served, (values["real"] + 1j * values["imag"]).astype(f"c{dtype.itemsize}"))
    elif batch.json["fields"]["v"]["dtype"] == "bytes":
        assert dtype.kind == "V" or h5py.check_opaque_dtype(dtype)
        assert served.shape == values.shape
        assert b"".join(served.ravel()) == values.tobytes()
    elif h5py.check_string_dtype(dtype):
        assert served.shape == values.shape
        assert served.ravel().tolist() == [bytes(value) for value in values.ravel()]
    elif (number := h5py.check_vlen_dtype(dtype)) is not None:
        assert served.shape[:-1] == values.shape
        for index in np.ndindex(values.shape):
            length = batch["v_lengths"][index]
            # h5py labels big-endian rows as native without swapping them.
            row = values[index].view(number) if not number.isnative else values[index]
            assert_same(served[index][:length], row.astype(number))
            assert not served[index][length:].any()
    else:
        assert_same(served, values)
