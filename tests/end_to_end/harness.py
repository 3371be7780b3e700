"""Runs the real programs, on loopback."""

import base64
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHARDFEED_BUILD", ROOT / "build"))
SERVER = BUILD / "bin" / "shardfeed-server"
CLIENT = BUILD / "bin" / "shardfeed"
PATIENCE = 60
# Each of pytest's workers has ports of its own, below those that the kernel hands out.
FIRST_PORT = 10_000 + 100 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
OWN_PORTS = itertools.cycle(range(FIRST_PORT, FIRST_PORT + 100))

STEERING = re.compile(
    r"SHARDFEED_(SERVER|TOKEN.*|TLS.*)|RANK|WORLD_SIZE|MASTER_.*|TORCHELASTIC_.*|SLURM_.*|HDF5_PLUGIN_PATH|AWS_.*"
    r"|NOTIFY_SOCKET|WATCHDOG_.*|GOOGLE_.*|GCE_.*|CLOUDSDK_.*|STORAGE_EMULATOR_HOST|SHARDFEED_INSTANCE_CREDENTIALS"
    r"|HF_TOKEN.*|HUGGING_FACE_HUB_TOKEN|SHARDFEED_RUN_ID|(LOCAL|NODE)_RANK|LOCAL_WORLD_SIZE|JOB_COMPLETION_INDEX"
    r"|(OMPI|MV2|PMIX?|MPI|HOROVOD)_.*"
)
GRPCURL_FLAGS = {"tls_ca": "-cacert", "tls_cert": "-cert", "tls_key": "-key"}
NO_CREDENTIALS = dict.fromkeys(
    ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "HF_TOKEN_PATH"], "/nonexistent"
)


def environment(**extra):
    """This process's variables, without those that would steer the programs."""
    return {**{k: v for k, v in os.environ.items() if not STEERING.fullmatch(k)}, **NO_CREDENTIALS, **extra}


def words(*arguments, **options):
    """Command-line words: batch_size=4 gives --batch-size 4, True a bare flag, and a list the flag several times."""
    out = [str(argument) for argument in arguments]
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            flag = "--" + name.replace("_", "-")
            if value is not None and value is not False:
                out.append(flag if value is True else f"{flag}={value}")
    return out


def run(*arguments, env=None, input=None, **options):
    command, variables = words(*arguments, **options), environment(**env or {})
    return subprocess.run(command, input=input, capture_output=True, text=True, timeout=PATIENCE, env=variables)


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def error_line(result):
    """The one line that a failed command printed. It must offer a way out."""
    assert result.returncode in (1, 2), result
    lines = [line for line in result.stderr.splitlines() if not re.search(r"warning: |info: ", line)]
    assert len(lines) == 1, result.stderr
    assert "; " in lines[0], lines[0]
    return lines[0]


def wait_until(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def free_ports(count):
    """For a program that can't pick them and tell."""
    return list(itertools.islice((port for port in OWN_PORTS if not is_listening(port)), count))


def free_port():
    return free_ports(1)[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(folder, name, issuer=None, hosts="DNS:localhost,IP:127.0.0.1"):
    """Returns the paths of a certificate and its key. With no issuer, which is such a pair, it is an authority's."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", 2]
    if issuer:
        command += ["-CA", issuer[0], "-CAkey", issuer[1], "-addext", f"subjectAltName={hosts}"]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    succeed(need_program("openssl"), *command, "-subj", f"/CN={name}", "-keyout", key, "-out", certificate)
    return certificate, key


def need_program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


def in_namespaces(*kinds):
    """The start of a command that runs as root in new namespaces of these kinds."""
    command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *(f"--{kind}" for kind in kinds)]
    if run(*command, "true").returncode != 0:
        pytest.skip("this machine allows no namespaces")
    return command


def parent_of(process_id):
    """None if the process has ended."""
    try:
        state, parent = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state == "Z" else int(parent)


def children_of(process_id):
    return {int(path.name) for path in Path("/proc").glob("[0-9]*") if parent_of(path.name) == process_id}


def write(path, options=None, **arrays):
    """Writes arrays to a new file, each with the same create_dataset options."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options or {})
    return path


def snake_case_keys(message):
    """grpcurl writes field names in either style, by its version and gRPC's."""
    return {re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key): value for key, value in message.items()}


def to_array(field):
    data = base64.b64decode(field["base64"])
    if "sizes" not in field:
        return np.frombuffer(data, field["dtype"]).reshape(field["shape"])
    ends = np.cumsum(field["sizes"], dtype=int)
    values = np.empty(len(ends), object)
    values[:] = [data[end - size : end] for end, size in zip(ends, field["sizes"], strict=True)]
    return values.reshape(field["shape"])


class Batch(dict):
    """A line of `pull`: its fields by name, and the rest as attributes."""

    def __init__(self, line):
        self.json = json.loads(line)
        fields = self.json["fields"]
        super().__init__({name: to_array(field) for name, field in fields.items() if "base64" in field})
        self.ids, self.valid = self.json["ids"], self.json["valid"]
        self.epoch, self.step, self.state = (self.json.get(key) for key in ("epoch", "step", "state"))

    def __eq__(self, other):
        return self.json == other.json

    def __ne__(self, other):
        return self.json != other.json


def valid_ids(batches):
    return [sample for batch in batches for sample in batch.ids[: batch.valid]]


def assert_same(served, expected):
    """Equal in type, shape and every bit."""
    expected = np.asarray(expected)
    assert served.shape == expected.shape
    if served.dtype == object:
        assert served.tolist() == expected.tolist()
        return
    assert served.dtype == expected.dtype.newbyteorder("=")
    if served.tobytes() != expected.astype(served.dtype).tobytes():
        np.testing.assert_array_equal(served, expected)
        pytest.fail("the values are equal, but not their bits")


class Daemon:
    def __init__(self, process, log_path, lab):
        self.process, self.log_path, self.lab = process, log_path, lab
        self.address = None
        self.access = {}  # The token and TLS flags that its clients get.

    def wait_until_ready(self):
        line = self.process.stdout.readline()
        line = json.loads(line)["message"] if line.startswith("{") else line
        assert line.startswith("listening on "), self.log
        self.address = line.split(" ", 2)[2].strip()
        return self

    @property
    def log(self):
        return self.log_path.read_text()

    def command(self, *arguments, **options):
        return run(CLIENT, *arguments, **{"server": self.address, **self.access, **options})

    def pull(self, dataset="default", values=True, **options):
        result = self.command("pull", dataset, json=True, values=values, **options)
        assert result.returncode == 0, result.stderr
        return [Batch(line) for line in result.stdout.splitlines()]

    def everything(self, dataset="default", **options):
        """All samples in stored order, as one batch."""
        (batch,) = self.pull(dataset, shuffle="none", batch_size=2**30, **options)
        return batch

    def refusal(self, dataset="default", **options):
        return error_line(self.command("pull", dataset, **options))

    def start_pull(self, dataset="default", pipesize=-1, stderr=subprocess.PIPE, **options):
        """A client whose output is a pipe, so that it gets only as far as the test reads."""
        options = {"server": self.address, **self.access, **options}
        return self.lab.start(words(CLIENT, "pull", dataset, json=True, **options), None, stderr, pipesize=pipesize)

    def grpcurl_words(self, *arguments, request=None, flags=()):
        flags = ["-connect-timeout", PATIENCE, *flags, *([] if "tls_ca" in self.access else ["-plaintext"])]
        for key, value in self.access.items():
            is_token = key == "token"
            flags += ["-H", f"authorization: Bearer {value}"] if is_token else [GRPCURL_FLAGS[key], value]
        data = [] if request is None else ["-d", request if request == "@" else json.dumps(request)]
        return words(need_program("grpcurl"), *flags, *data, self.address, *arguments)

    def grpcurl(self, *arguments, request=None, flags=()):
        command = self.grpcurl_words(*arguments, request=None if request is None else "@", flags=flags)
        return run(*command, input=json.dumps(request))

    def admin(self, method):
        result = self.grpcurl(f"shardfeed.v1.Admin/{method}")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout, object_hook=snake_case_keys)

    def dataset(self, name="default"):
        return next(each for each in self.admin("ListDatasets")["datasets"] if each["name"] == name)

    def job(self, name):
        return next((each for each in self.admin("GetStatus").get("jobs", []) if each.get("name") == name), None)

    def streams(self, job):
        return (self.job(job) or {}).get("streams", [])

    def wait_until_idle(self):
        """A stream ends a moment after its client has, and gives its memory back."""

        def is_idle():
            status = self.admin("GetStatus")
            states = {stream["state"] for job in status.get("jobs", []) for stream in job["streams"]}
            return "STATE_RUNNING" not in states and status["reserved_bytes"] == "0"

        wait_until(is_idle, "its streams have ended")

    def helpers_started(self):
        return int(self.admin("GetStatus")["helpers_started"])

    def remote(self):
        return {key: int(value) for key, value in self.admin("GetStatus")["remote"].items() if isinstance(value, str)}

    def peak_memory(self):
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


class Lab:
    """One test's folder and processes."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.processes, self.daemons, self.started = [], [], 0

    def start(self, command, env=None, stderr=subprocess.PIPE, **options):
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment(**env or {}), **options
        )
        self.started += 1
        self.processes.append(process)
        return process

    def server_words(self, *paths, config=None, **options):
        if isinstance(config, str):
            path = self.folder / f"config-{len(self.processes)}.toml"
            path.write_text(config)
            config = path
        return words(SERVER, *paths, config=config, **{"cache_dir": self.cache, **options})

    def launch(self, *paths, env=None, preexec_fn=None, under=(), **options):
        """A daemon that may not be ready yet."""
        log_path = self.folder / f"daemon-{self.started}.log"
        command = [*under, *self.server_words(*paths, **{"listen": "127.0.0.1:0", "memory": "1G", **options})]
        with log_path.open("w") as log:
            self.daemons.append(Daemon(self.start(command, env, log, preexec_fn=preexec_fn), log_path, self))
        return self.daemons[-1]

    def serve(self, *paths, **options):
        return self.launch(*paths, **options).wait_until_ready()

    def refusal(self, *paths, env=None, **options):
        """The error of a daemon that does not start."""
        return error_line(run(*self.server_words(*paths, **{"listen": "127.0.0.1:0", **options}), env=env))

    def inspect(self, *paths, env=None, **options):
        result = run(*self.server_words("inspect", *paths, **options), env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def close(self):
        crashed = [d for d in self.daemons if d.process.poll() not in (None, 0, -signal.SIGKILL)]
        for process in self.processes:
            with process:  # Closes its pipes, and waits for it.
                process.kill()
        assert not crashed, crashed[0].log
