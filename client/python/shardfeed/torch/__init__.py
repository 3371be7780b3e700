"""Batches from a shardfeed daemon, as torch tensors. Text and blobs come as lists."""

from ._iterable import IterableDataset
from ._seeded import seeded
from ._tensors import Loader, MapDataset

__all__ = ["IterableDataset", "Loader", "MapDataset", "seeded"]
