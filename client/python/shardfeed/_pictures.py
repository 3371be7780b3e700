"""The keyword `image`, and torchvision's transforms as the daemon's steps. It does not import torchvision."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import InvalidArgumentError

_FILTERS = {"bilinear": "bilinear", "bicubic": "bicubic", "nearest": "nearest", "nearest-exact": "nearest"}
_CHANGE_NO_VALUE = ("PILToTensor", "ToImage", "ToPureTensor", "RGB", "Identity")


def picture_flags(name: str, value: Any) -> tuple[list[str], list[str]]:
    """The values of --image, and of --cast where a transform names a type."""
    items = value if isinstance(value, (list, tuple)) else [value]
    if items and all(isinstance(each, str) and ":" in each for each in items):  # They name their fields, as flags do.
        return list(items), []
    images, casts = [], []
    for field, steps in (value if isinstance(value, Mapping) else {"image": value}).items():
        translation = _Translation(f"{name}[{field!r}]")
        for step in _flattened(steps):
            translation.add(step)
        images.append(f"{field}:{','.join(translation.finish())}")
        if translation.dtype is not None:
            casts.append(f"{field}={translation.dtype}")
    return images, casts


def _kind(step: Any) -> str | None:
    """None for a subclass too, which may do anything."""
    return type(step).__name__ if type(step).__module__.startswith("torchvision.transforms.") else None


def _flattened(steps: Any) -> Iterator[Any]:
    if _kind(steps) == "Compose":
        steps = steps.transforms
    if isinstance(steps, (list, tuple)):
        for step in steps:
            yield from _flattened(step)
    else:
        yield steps


def _joined(values: Any, separator: str = "/") -> str:
    values = values.tolist() if hasattr(values, "tolist") else values
    return separator.join(map(str, values if isinstance(values, (list, tuple)) else [values]))


class _Translation:
    def __init__(self, name: str) -> None:
        self._name = name
        self._steps: list[str] = []
        self._normalization: str | None = None  # Once the values run from 0 to 1.
        self._is_tensor = False
        self.dtype: str | None = None

    def add(self, step: Any) -> None:
        kind = _kind(step)
        self._is_tensor |= kind in ("ToTensor", "PILToTensor", "ToImage")
        if isinstance(step, str):
            self._steps.append(step)
        elif kind == "Resize":
            limit = "" if step.max_size is None else f" max_size={step.max_size}"
            self._require(step.size is not None, step, "has no size")
            self._steps.append(f"resize={_joined(step.size, 'x')}{limit} {self._filter(step)}")
        elif kind == "CenterCrop":
            self._require(self._normalization in (None, ""), step, "follows Normalize")
            self._steps.append(f"center_crop={_joined(step.size, 'x')}")
        elif kind == "RandomCrop":
            self._steps.append(f"random_crop={_joined(step.size, 'x')} {self._padding(step)}")
        elif kind == "RandomResizedCrop":
            ranges = f"scale={_joined(step.scale, '..')} ratio={_joined(step.ratio, '..')}"
            self._steps.append(f"random_resized_crop={_joined(step.size, 'x')} {ranges} {self._filter(step)}")
        elif kind == "RandomHorizontalFlip":
            self._steps.append(f"flip p={step.p}")
        elif kind == "ToTensor":
            self._normalization = self._normalization or ""
        elif kind in ("ToDtype", "ConvertImageDtype"):
            self._convert(step, getattr(step, "scale", True))
        elif kind == "Normalize":
            self._require(self._normalization == "", step, "does not follow a step that scales to 0..1")
            self._normalization = f"mean={_joined(step.mean)} std={_joined(step.std)}"
        else:
            self._require(kind in _CHANGE_NO_VALUE, step, "is not one of the daemon's steps")

    def finish(self) -> list[str]:
        last = [] if self._normalization is None else [f"normalize {self._normalization}"]
        return ["decode", *self._steps, *last]

    def _require(self, holds: bool, step: Any, cause: str) -> None:
        if not holds:
            named = getattr(step, "__name__", type(step).__name__)
            raise InvalidArgumentError(f"{self._name}: {named} {cause}; take it out, and apply it with transform=")

    def _filter(self, step: Any) -> str:
        name = getattr(step.interpolation, "value", step.interpolation)
        self._require(name in _FILTERS, step, f"has the interpolation {name}")
        self._require(step.antialias is not False or _FILTERS[name] == "nearest", step, "has antialias=False")
        self._require(name != "nearest" or not self._is_tensor, step, "has NEAREST on tensors, and not NEAREST_EXACT")
        return f"filter={_FILTERS[name]}"

    def _padding(self, step: Any) -> str:
        settings = f"pad_if_needed={str(bool(step.pad_if_needed)).lower()}"
        if step.padding is None and not step.pad_if_needed:
            return settings
        is_black = self._normalization == "" and step.fill == 0
        is_plain = self._normalization is None or is_black or step.padding_mode != "constant"
        self._require(
            is_plain and not isinstance(step.fill, Mapping), step, "has a fill that is not a colour of 0..255"
        )
        is_v2 = ".v2." in type(step).__module__  # It keeps them as left, right, top and bottom.
        padding = _joined([step.padding[i] for i in (0, 2, 1, 3)] if is_v2 and step.padding else step.padding or 0)
        return f"{settings} padding={padding} padding_mode={step.padding_mode} fill={_joined(step.fill or 0)}"

    def _convert(self, step: Any, scales: bool) -> None:
        dtype = str(step.dtype).rpartition(".")[2]
        if dtype == "uint8" and self._normalization is None and self.dtype is None:
            return
        self._require(dtype in ("float16", "bfloat16", "float32", "float64"), step, f"converts to {step.dtype}")
        if scales and self.dtype is None:  # Floats are not scaled again.
            self._normalization = self._normalization or ""
        self.dtype = dtype
