"""Helpers for batches of the `shards` fixture."""

import sys
import textwrap

import numpy as np


def summary(batches):
    """What two loaders, or a loader and `pull`, must agree on."""
    return [(batch.epoch, batch.step, list(batch.ids), batch.valid, batch.state) for batch in batches]


def assert_right(batch):
    ids = np.asarray(batch.ids)
    np.testing.assert_array_equal(np.asarray(batch["x"]), ids[:, None] * np.arange(1, 65))
    np.testing.assert_array_equal(np.asarray(batch["y"]), ids % 7)


def checked(batches):
    batches = list(batches)
    for batch in batches:
        assert_right(batch)
    return summary(batches)


def python(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
