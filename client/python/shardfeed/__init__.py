"""Batches from a shardfeed daemon, as numpy arrays. `shardfeed.torch` has the same as tensors."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ._batch import Batch
from ._dataset import Dataset
from ._errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    MismatchError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    ShardfeedWarning,
    UnavailableError,
    UnsupportedError,
)
from ._loader import Loader
from ._schema import Field, Schema
from ._serve import Server, serve

__all__ = [
    "Batch",
    "DataLossError",
    "Dataset",
    "Error",
    "Field",
    "InvalidArgumentError",
    "Loader",
    "MismatchError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Schema",
    "Server",
    "ShardfeedWarning",
    "UnavailableError",
    "UnsupportedError",
    "serve",
]

if TYPE_CHECKING:
    from . import accelerate as accelerate
    from . import jax as jax
    from . import lightning as lightning
    from . import torch as torch
    from . import transformers as transformers
else:

    def __getattr__(name: str) -> object:
        """Imports a framework only when its module is used."""
        if name in ("accelerate", "jax", "lightning", "torch", "transformers"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
