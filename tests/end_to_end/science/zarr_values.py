"""Compares served arrays with what zarr-python reads."""

import numpy as np

from harness import assert_same


def assert_equals_zarr(served, values):
    values = np.asarray(values)
    if served.dtype == object:
        assert served.shape == values.shape
        expected = [each.encode() if isinstance(each, str) else bytes(each) for each in values.ravel().tolist()]
        assert served.ravel().tolist() == expected
    else:
        assert_same(served, values.astype("int64") if values.dtype.kind in "Mm" else values)
