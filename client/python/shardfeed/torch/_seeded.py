from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable, SupportsInt

import torch
from torch.overrides import TorchFunctionMode

if TYPE_CHECKING:
    from collections.abc import Iterator

_TAKE_A_GENERATOR = frozenset((
    "bernoulli", "bernoulli_", "binomial", "cauchy_", "exponential_", "geometric_", "log_normal_", "multinomial",
    "normal", "normal_", "poisson", "rand", "randint", "randn", "random_", "randperm", "uniform_",
    "_sample_dirichlet", "_standard_gamma",
))  # fmt: skip
_FILL_A_COPY = {"rand_like": "uniform_", "randn_like": "normal_"}  # Older versions of these take none.


class _OwnGenerators(TorchFunctionMode):
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if (name not in _TAKE_A_GENERATOR and name not in _FILL_A_COPY) or kwargs.get("generator") is not None:
            return func(*args, **kwargs)
        kwargs.pop("generator", None)
        if name in _FILL_A_COPY:
            like = torch.empty_like(*args, **kwargs)
            return getattr(like, _FILL_A_COPY[name])(generator=self._generator(like.device))
        device = kwargs.get("device") or next((each.device for each in args if isinstance(each, torch.Tensor)), "cpu")
        return func(*args, **kwargs, generator=self._generator(torch.device(device)))

    def _generator(self, device: torch.device) -> torch.Generator:
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self._seed)
        return self._generators[device]


@contextmanager
def seeded(seed: SupportsInt) -> Iterator[None]:
    """Within this, the thread's random numbers in torch come from `seed`, such as one of `batch.seeds`.

    That holds for the functions that torchvision draws with, such as rand, randint and normal_, but not for dropout or
    randint_like. Unlike torch.manual_seed it leaves alone the global generator, which other threads draw on.
    """
    with _OwnGenerators(int(seed)):
        yield
