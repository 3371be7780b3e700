"""Which versions of the frameworks the adapters work with."""

from __future__ import annotations

import re
import warnings

from ._errors import ShardfeedWarning, UnsupportedError

# The first that works, and the first that is too new to have been tried. pyproject.toml's `oldest` has the former.
_RANGES = {
    "accelerate": ("1.0", "2.0"),
    "jax": ("0.4.35", "1.0"),
    "lightning": ("2.2", "2.7"),
    "transformers": ("4.46", "6.0"),
}


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def is_before(version: str, other: str) -> bool:
    return _numbers(version) < _numbers(other)


def check_version(framework: str, version: str) -> None:
    first, end = _RANGES[framework]
    if is_before(version, first):
        raise UnsupportedError(f"shardfeed does not work with {framework} {version}; install {first} or later")
    if not is_before(version, end):
        text = f"shardfeed has not been tried with {framework} {version}; upgrade it, or install {framework}<{end}"
        warnings.warn(text, ShardfeedWarning, stacklevel=3)
