"""Importing this makes Batch a pytree of JAX's."""

from __future__ import annotations

from typing import Any

import jax

from ._batch import Batch


# The attributes are left behind, since they differ at each step, and a jitted function would be compiled anew.
def _flatten(batch: Batch) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
    names = tuple(sorted(batch))
    return [(jax.tree_util.DictKey(name), batch[name]) for name in names], names


jax.tree_util.register_pytree_with_keys(Batch, _flatten, lambda names, values: Batch(zip(names, values)))
