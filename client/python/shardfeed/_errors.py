"""Each error is also of the built-in class that fits it. Its text is the daemon's."""

from __future__ import annotations

import re


class Error(Exception):
    """Any failure that the daemon or the client reports."""


class InvalidArgumentError(Error, ValueError):
    """A setting is wrong, whatever the data."""


class NotFoundError(Error, LookupError):
    """There is no such dataset, field, subset, file or array."""


class MissingFileError(NotFoundError, FileNotFoundError):
    """What serve() was given is not there."""


class MismatchError(Error, ValueError):
    """The settings, the state, the job's other ranks or the files do not go together."""


class OutOfRangeError(Error, ValueError):
    """A value does not fit its cast. It is no IndexError, which would end a loop over a dataset in silence."""


class ResourceExhaustedError(Error, MemoryError):
    """It does not fit in the daemon's memory, or in a limit of this process."""


class PermissionDeniedError(Error, PermissionError):
    """The daemon does not accept the token or certificate, a file can't be read, or a link leads where it may not."""


class DataLossError(Error, OSError):
    """A file is damaged."""


class UnsupportedError(Error, NotImplementedError):
    """The data is of a kind that is not served."""


class UnavailableError(Error, ConnectionError):
    """No daemon answers."""


class ShardfeedWarning(UserWarning):
    """Batches keep coming, but something should be changed."""


_BY_GRPC_CODE: dict[int, type[Error]] = {
    3: InvalidArgumentError,
    5: NotFoundError,
    7: PermissionDeniedError,
    8: ResourceExhaustedError,
    9: MismatchError,
    10: MismatchError,
    11: OutOfRangeError,
    12: UnsupportedError,
    14: UnavailableError,
    15: DataLossError,
    16: PermissionDeniedError,
}


def error_for(code: int, message: str) -> Error:
    return _BY_GRPC_CODE.get(code, Error)(with_keywords(message))


def with_keywords(message: str) -> str:
    """What a long run meets is read by those who have never seen a flag, so there the way out names keywords."""
    cause, semicolon, way_out = message.rpartition("; ")
    if not re.search("--on-change|--new-files|--max-bad-samples", way_out):
        return message
    way_out = re.sub("(--on-change|--new-files) next-epoch", r'\1="next-epoch"', way_out)
    return cause + semicolon + re.sub("--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), way_out)
