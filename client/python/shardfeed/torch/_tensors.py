from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, ClassVar, Dict

import numpy as np
import torch

from .. import _dataset, _loader
from .._decoder import BFLOAT16, Framework
from .._options import DatasetOptions
from ._board import Board
from ._device import TensorMover

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from .._transformer import Mover


def _from_bits(values: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(values.view("int16")).view(torch.bfloat16)


def _converter(dtype: np.dtype[Any]) -> Callable[[NDArray[Any]], Any]:
    if dtype.hasobject:
        return np.ndarray.tolist
    return _from_bits if dtype == BFLOAT16 else torch.from_numpy


# Autograd refuses the tensors that are made in inference mode.
def _is_in_inference_mode() -> bool:
    return torch.is_inference_mode_enabled()


class MapDataset(_dataset.Dataset, torch.utils.data.Dataset[Dict[str, Any]]):
    """A shardfeed.Dataset of tensors, for a DataLoader with a sampler of your own. Each batch is one request."""

    _framework = Framework(_converter, _is_in_inference_mode)

    def __init__(self, dataset: str = "default", **options: Unpack[DatasetOptions]) -> None:
        super().__init__(dataset, **options)
        self._versions = Board()  # A DataLoader's workers may be the first to ask, and they come and go.

    def __getitems__(self, indexes: Sequence[int]) -> list[dict[str, Any]]:
        """Ragged fields are padded to the longest among these samples, so that they can be stacked."""
        return self._split(indexes)


class Loader(_loader.Loader):
    """A shardfeed.Loader of tensors. It takes the place of a dataset, a DistributedSampler and a DataLoader.

    With `device="cuda"`, the next batches are copied to the current GPU after any transform, through pinned memory and
    on a side stream. Each may be used on the stream that is current when it is yielded.
    """

    _dataset_class = MapDataset
    _mover_class: ClassVar[Callable[[str], Mover] | None] = TensorMover
