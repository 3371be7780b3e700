"""What an admin sets up: tokens, certificates, metrics, and hosts of the test's own."""

import http.client
import json
import re
import ssl
import subprocess
from pathlib import Path

from harness import Batch, in_namespaces, make_certificate, need_program, succeed, wait_until


def secret(name):
    return f"secret-of-{name}-0123456789"


def replace(path, text):
    """At once, so that no daemon sees half of it."""
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)
    return path


def write_tokens(path, **datasets_by_name):
    """A token whose name starts with 'admin' sees every job, and one that starts with 'ops' may act too."""
    tables = [
        f'[token.{name}]\nsecret = "{secret(name)}"\ndatasets = {json.dumps(datasets)}\n'
        f"status = {json.dumps(name.startswith('admin'))}\nadmin = {json.dumps(name.startswith('ops'))}\n"
        for name, datasets in datasets_by_name.items()
    ]
    return replace(path, "".join(tables))


def dataset_tables(**files_by_name):
    return "".join(f'[dataset.{name}]\nfiles = ["{files}"]\n' for name, files in files_by_name.items())


class Authority:
    def __init__(self, folder, name="authority"):
        self.folder = folder
        self.pair = make_certificate(folder, name)
        self.path = self.pair[0]

    def issue(self, name, **options):
        """The flags of a daemon or a client that has this certificate."""
        return dict(
            zip(["tls_cert", "tls_key"], make_certificate(self.folder, name, self.pair, **options), strict=True)
        )


def read_batches(client, count):
    lines = [client.stdout.readline() for _ in range(count)]
    assert lines[-1], client.stderr.read()
    return [Batch(line) for line in lines]


def await_log(daemon, text, times=1):
    wait_until(lambda: daemon.log.count(text) >= times, f"the log says {text!r}")


def metrics_address(daemon):
    return wait_until(lambda: re.search(r"metrics on https?://([^/]+)", daemon.log), "it serves metrics")[1]


def get(daemon, path, token=None, tls_ca=None, tls_cert=None, tls_key=None):
    """A page's status and text, from the daemon's --metrics port."""
    address = metrics_address(daemon)
    if tls_ca:
        context = ssl.create_default_context(cafile=tls_ca)
        if tls_cert:
            context.load_cert_chain(tls_cert, tls_key)
        connection = http.client.HTTPSConnection(address, context=context)
    else:
        connection = http.client.HTTPConnection(address)
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def metrics(daemon):
    status, text = get(daemon, "/metrics", **daemon.access)
    assert status == 200, text
    return {name: float(value) for name, value in re.findall(r"^([^#].*) (\S+)$", text, re.MULTILINE)}


def running(daemon):
    """The job, rank and worker of each stream that the daemon is serving."""
    return sorted(
        (job.get("name", ""), stream["rank"], int(stream["worker_id"]))
        for job in daemon.admin("GetStatus").get("jobs", [])
        for stream in job["streams"]
        if stream["state"] == "STATE_RUNNING"
    )


def count_of(daemon, kind):
    """'fd' or 'task'."""
    return len(list(Path(f"/proc/{daemon.process.pid}/{kind}").iterdir()))


class Host:
    """A network namespace with nothing in it but loopback, and an /etc/hosts of its own."""

    def __init__(self, lab, hosts="", within=None):
        self.hosts = lab.folder / f"hosts-{len(lab.processes)}"
        self.hosts.write_text(hosts)
        script = f"{need_program('ip')} link set lo up && mount --bind {self.hosts} /etc/hosts && echo && exec cat"
        start = [*within.enter, "unshare", "--net", "--mount"] if within else in_namespaces("net", "mount")
        holder = lab.start([*start, "sh", "-c", script], stdin=subprocess.PIPE)
        assert holder.stdout.readline(), holder.stderr.read()
        self.id = holder.pid
        as_root = ["--user", "--preserve-credentials"] if "--map-root-user" in in_namespaces("net") else []
        self.enter = ["nsenter", f"--target={self.id}", *as_root, "--net", "--mount"]

    def ip(self, command):
        succeed(*self.enter, "ip", *command.split())

    def has_undelivered_bytes(self):
        """Whether any TCP socket here has bytes that its peer has not acknowledged."""
        sockets = succeed(*self.enter, need_program("ss"), "--tcp", "--numeric", "--no-header").splitlines()
        return any(int(line.split()[2]) for line in sockets)


def linked_hosts(lab, network):
    """At NETWORK.1 and NETWORK.2, whose ends of the link are named near and far."""
    here = Host(lab)
    there = Host(lab, within=here)
    here.ip(f"link add near type veth peer name far netns {there.id}")
    for host, link, last in [(here, "near", 1), (there, "far", 2)]:
        host.ip(f"address add {network}.{last}/24 dev {link}")
        host.ip(f"link set {link} up")
    return here, there
