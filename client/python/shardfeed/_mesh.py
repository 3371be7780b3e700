"""The data-parallel rank, from torch's description of a job's layout."""

from __future__ import annotations

import re
from typing import Any

from ._errors import InvalidArgumentError

_DATA = re.compile(r"(d|dd|fsd|hsd)p(_(replicate|shard))?|data.*|replicate|shard|batch", re.IGNORECASE)
_MODEL = re.compile(r"[tpcsm]p|(tensor|pipe|context|sequence|model).*", re.IGNORECASE)


def place_in(layout: Any) -> tuple[int, int]:
    """This process's rank and the world size, from a process group or a DeviceMesh."""
    if hasattr(layout, "get_coordinate"):
        return _place_in_mesh(layout)
    if hasattr(layout, "rank") and hasattr(layout, "size"):
        return layout.rank(), layout.size()
    if isinstance(layout, int):  # What new_group gives to the ranks that it leaves out.
        raise InvalidArgumentError("data_parallel is no group of this process's; give each rank one that holds it")
    raise TypeError(f"data_parallel is {layout!r}; give a DeviceMesh or a process group")


def _place_in_mesh(mesh: Any) -> tuple[int, int]:
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        raise InvalidArgumentError("data_parallel is no mesh of this process's; give each rank one that holds it")
    rank, world_size = 0, 1
    for name, place, size in zip(mesh.mesh_dim_names or [""] * mesh.ndim, coordinate, mesh.shape):
        if _MODEL.fullmatch(name):
            continue
        if mesh.ndim > 1 and not _DATA.fullmatch(name):
            raise InvalidArgumentError(
                f"the mesh's dimension {name!r} may or may not take different data; name the dimensions as in "
                '("dp", "tp"), or give just the data-parallel one, as in mesh["dp"]'
            )
        rank, world_size = rank * size + place, world_size * size
    return rank, world_size
