"""A daemon of one's own. server/app/lease.h is the other side.

Its folder holds `socket`, `log`, and two locks that the kernel drops however their holders end: each user shares
`users`, and the daemon holds `alive`.
"""

from __future__ import annotations

import atexit
import fcntl
import hashlib
import logging
import os
import re
import signal
import socket
import stat
import struct
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _fork
from ._errors import Error, MissingFileError, NotFoundError, PermissionDeniedError, UnavailableError, error_for
from ._programs import daemon_environment, program
from ._relay import cut_off

if TYPE_CHECKING:
    from collections.abc import Sequence

    from typing_extensions import Self

    Path = str | os.PathLike[str]

# A scheduler, like `shardfeed launch`, ends a job's processes with the job, so two jobs must not share a daemon.
_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "SHARDFEED_LAUNCHER")

_PRIVATE = "shardfeed-private-"

_open_leases: set[_Lease] = set()


class Server:
    """A running daemon. A copy of this in another process gives the address, but does not keep the daemon running."""

    def __init__(self, address: str, pid: int) -> None:
        self.address = address
        self.pid = pid
        self._lease: _Lease | None = None

    def reload(self) -> None:
        """Has the daemon look at its files and configuration again, and returns once it serves them as they are now.

        Loaders that have begun keep their version, unless they have new_files="next-epoch". After an error the daemon
        serves what it did before.
        """
        path = os.path.join(os.path.dirname(self.address[len("unix:") :]), "log")
        with suppress(FileNotFoundError, ProcessLookupError), open(path, errors="replace") as log:
            log.seek(0, os.SEEK_END)
            if _listener(self.address) == self.pid:  # Or the id may be another process's by now.
                os.kill(self.pid, signal.SIGHUP)
            text = ""
            while _listener(self.address) == self.pid:
                text += log.read()
                if ended := re.search(r"^reload began\n(?s:.*?)^reload ended with code (\d+): (.*)\n", text, re.M):
                    if int(ended[1]):
                        raise error_for(int(ended[1]), ended[2])
                    return
                time.sleep(0.02)
        raise UnavailableError("the daemon has stopped; call reload() inside its serve() block")

    def close(self) -> None:
        """Stops the daemon, or if it is shared leaves it to the other ranks."""
        if self._lease is not None:
            self._lease.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.address, self.pid)


def serve(
    *paths: Path | Sequence[Path],
    name: str | None = None,
    fields: Sequence[str] | None = None,
    format: str | None = None,
    dtype: str | None = None,
    config: Path | None = None,
    memory: int | str | None = None,
    cache_dir: Path | None = None,
    cache_size: int | str | None = None,
    shared: bool = False,
    tokenizer: Path | None = None,
) -> Server:
    """Starts a daemon on a socket that only this user can open, and returns once it is ready.

    The arguments are those of `shardfeed-server`. It stops when the result is closed or this process ends, by any
    means. With `shared`, all of a job's processes on this host that give the same arguments get one daemon, which runs
    on all the cores of their cpuset and stays until the last of them has gone.
    """
    settings = {
        "--name": name,
        "--fields": fields if fields is None or isinstance(fields, str) else ",".join(fields),
        "--format": format,
        "--dtype": dtype,
        "--config": None if config is None else os.path.expanduser(config),
        "--memory": memory,
        "--cache-dir": None if cache_dir is None else os.path.expanduser(cache_dir),
        "--cache-size": cache_size,
        "--tokenizer": None if tokenizer is None else os.path.expanduser(tokenizer),
    }
    command = [program("shardfeed-server")]
    for flag, value in settings.items():
        command += [] if value is None else [flag, str(value)]
    for given in paths:
        for path in [given] if isinstance(given, (str, os.PathLike)) else given:
            text = os.path.expanduser(path)
            # Or it would be taken for a flag or a subcommand.
            command.append(f"./{text}" if text.startswith("-") or text in ("check", "inspect") else text)
    lease = _Lease(command, shared)
    try:
        server = Server(lease.address, lease.wait_until_ready())
    except BaseException:
        lease.close()
        raise
    server._lease = lease
    return server


def is_private(address: str) -> bool:
    """Whether it is a daemon that serve() has started for one rank."""
    return address.startswith("unix:") and os.path.basename(os.path.dirname(address)).startswith(_PRIVATE)


def _sockets_folder() -> str:
    """Not TMPDIR first, which may be on a network file system, differ between ranks, or be too long for a socket."""
    writable = (folder for folder in ("/tmp", "/dev/shm") if os.access(folder, os.W_OK | os.X_OK))
    return next(writable, None) or tempfile.gettempdir()


class _Lease(_fork.ForkAware):
    def __init__(self, command: list[str], shared: bool) -> None:
        self._command, self._shared = command, shared
        self._process: subprocess.Popen[bytes] | None = None
        self._users: int | None = None
        self._log: int | None = None
        super().__init__()
        if shared:
            identity = (command, os.getcwd(), socket.gethostname(), [os.environ.get(name) for name in _JOB_VARIABLES])
            key = hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]
            self.folder = f"{_sockets_folder()}/shardfeed-{os.geteuid()}-{key}"
        else:
            self.folder = tempfile.mkdtemp(prefix=_PRIVATE, dir=_sockets_folder())
        self.address = f"unix:{self.folder}/socket"
        _open_leases.add(self)

    def wait_until_ready(self) -> int:
        """Returns the daemon's process id."""
        while not self._join():
            continue
        self._log = self._open("log", os.O_APPEND)
        shown, pause = 0, 0.002
        while True:
            has_ended = self._start_if_absent()
            log = os.pread(self._log, 1 << 20, 0).decode(errors="replace")
            if has_ended:
                raise _failure(log)
            if "listening on " in log and (pid := _listener(self.address)) is not None:
                os.chmod(f"{self.folder}/socket", 0o600)
                return pid
            lines = log.splitlines() if self._process is not None else []
            for progress in filter(None, (re.search(r"dataset .*: indexed .*", line) for line in lines[shown:])):
                logging.getLogger("shardfeed").warning("%s", progress[0])
            shown = len(lines)
            time.sleep(pause)
            pause = min(pause * 1.2, 0.1)

    def close(self) -> None:
        if self not in _open_leases:
            return
        if self._users is not None:
            fcntl.flock(self._users, fcntl.LOCK_UN)
        if self._process is not None:
            try:
                self._process.wait(5)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        if not self._shared:
            cut_off(self.address, "the daemon has stopped, since its serve() block has ended; use the loader inside it")
        self._remove_if_abandoned()
        self._let_go()

    def _open(self, name: str, flags: int = 0) -> int:
        return os.open(f"{self.folder}/{name}", os.O_RDWR | os.O_CREAT | flags, 0o600)

    def _join(self) -> bool:
        """Fails if an earlier daemon's folder is just being removed."""
        with suppress(FileExistsError):
            os.mkdir(self.folder, 0o700)
        try:
            info = os.lstat(self.folder)
            if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.geteuid() or info.st_mode & 0o077:
                _open_leases.discard(self)
                raise PermissionDeniedError(
                    f"{self.folder} is not a folder that only this user can open; have it removed"
                )
            with _fork.lock:
                self._users = self._open("users")
        except FileNotFoundError:
            return False
        fcntl.flock(self._users, fcntl.LOCK_SH)
        if os.fstat(self._users).st_nlink > 0:
            return True
        os.close(self._users)
        self._users = None
        return False

    def _start_if_absent(self) -> bool:
        """Returns whether there is no daemon although this process has started one."""
        with _fork.lock, open(self._open("alive"), "rb") as alive:
            if not _try_lock(alive.fileno()):
                return False
            if self._process is not None:
                return True
            assert self._log is not None
            os.ftruncate(self._log, 0)
            ours = ["--listen", self.address, "--lease", self.folder] + ["--lease-shared"] * self._shared
            # In a session of its own, so that signals meant for this rank's process group spare it.
            self._process = subprocess.Popen(
                [*self._command, *ours],
                stdin=alive,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
                env=daemon_environment(),
            )
            return False

    def _remove_if_abandoned(self) -> None:
        """A daemon removes its own folder, unless it has failed or was killed."""
        if self._users is None or not _try_lock(self._users) or os.fstat(self._users).st_nlink == 0:
            return
        with open(self._open("alive"), "rb") as alive:
            if not _try_lock(alive.fileno()):
                return
            for name in ("socket", "socket.shm", "log", "alive", "users"):
                with suppress(FileNotFoundError):
                    os.unlink(f"{self.folder}/{name}")
        with suppress(OSError):
            os.rmdir(self.folder)

    def _let_go(self) -> None:
        _open_leases.discard(self)
        for descriptor in (self._users, self._log):
            if descriptor is not None:
                os.close(descriptor)
        self._users = self._log = None

    def _in_child(self) -> None:
        if self._process is not None:
            self._process.returncode = 0  # It is not this process's to wait for.
        self._let_go()


def _listener(address: str) -> int | None:
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(address[len("unix:") :]) != 0:
            return None
        pid: int = struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return pid


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _failure(log: str) -> Error:
    causes = re.findall(r"^shardfeed-server: (.*)", log, re.MULTILINE)
    if not causes:
        return Error(f"the daemon ended while it was starting; check for a lack of memory. Its log ends: {log[-1000:]}")
    code = re.search(r"^failed with code (\d+)", log, re.MULTILINE)
    error = error_for(int(code[1]) if code else 3, "\n".join(causes))  # A mistake in the flags has no code.
    return MissingFileError(*error.args) if isinstance(error, NotFoundError) else error


@atexit.register
def _close_all() -> None:
    for lease in list(_open_leases):
        lease.close()
