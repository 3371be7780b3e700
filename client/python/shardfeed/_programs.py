"""The two programs that the package carries."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from ._errors import Error


def program(name: str) -> str:
    # An editable installation has two folders.
    for folder in sys.modules[__package__].__path__:
        path = os.path.join(folder, "bin", name)
        if os.path.isfile(path):
            return os.path.abspath(path)
    raise Error(f"this copy of the shardfeed package lacks the program {name}; install the package with pip")


def daemon_environment() -> dict[str, str]:
    """Its tokenizers run in this Python, unless another is named."""
    return {"SHARDFEED_PYTHON": sys.executable, **os.environ}


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    path = program(name)
    os.execve(path, [path, *sys.argv[1:]], daemon_environment() if name == "shardfeed-server" else os.environ)


def run_client() -> NoReturn:
    _become("shardfeed")


def run_server() -> NoReturn:
    _become("shardfeed-server")
