"""What is in deploy/, as far as it can be tried with no systemd, container engine or cluster."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import yaml

from harness import BUILD, CLIENT, PATIENCE, ROOT, SERVER, need_program, run, succeed, wait_until, write
from site_kit import Host, secret, write_tokens

pytestmark = pytest.mark.unsanitized
UNIT = ROOT / "deploy/systemd/shardfeed.service"
VERSION = re.search(r"project\(shardfeed VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]


def test_the_unit_is_valid_and_hardened(tmp_path):
    analyze = need_program("systemd-analyze")
    unit = tmp_path / UNIT.name
    text = UNIT.read_text().replace("/usr/bin/shardfeed-server", str(SERVER))
    for each, is_valid in [(text.replace("PrivateTmp", "PrivateTemp"), False), (text, True)]:
        unit.write_text(each)
        result = run(analyze, "verify", "--recursive-errors=no", unit)
        assert (result.returncode == 0) == is_valid, result.stderr
    report = succeed(analyze, "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for .*: ([\d.]+)", report)[1]) < 2.5


def test_the_debian_package_holds_the_unit_and_a_configuration_that_works(lab, shards):
    need_program("dpkg-shlibdeps")
    package = succeed(ROOT / "deploy/debian/build.sh", BUILD / "bin", lab.folder).strip()
    assert re.search("libgrpc.*libssl", succeed("dpkg-deb", "--field", package, "Depends"))
    root = lab.folder / "root"
    succeed("dpkg-deb", "--extract", package, root)
    unit = (root / "lib/systemd/system" / UNIT.name).read_text()
    program, flag, config = re.search("ExecStart=(.*)", unit)[1].split()
    config = Path(f"{root}{config}")
    config.write_text(config.read_text().replace("/srv/shardfeed", str(shards)))
    assert "1,000 samples" in succeed(f"{root}{program}", "check", flag, config, cache_dir=lab.cache)


def test_the_manual_pages_and_completion_have_each_flag(tmp_path):
    for program, command, flag in [(CLIENT, "status", "--watch"), (SERVER, "check", "--deep")]:
        page = tmp_path / "page.1"
        page.write_text(succeed(program, "--man"))
        shown = run(need_program("man"), "--warnings", "--local-file", page, env={"LC_ALL": "C", "MANWIDTH": "200"})
        assert shown.stderr == ""
        assert set(re.findall(r"--[a-z-]+", succeed(program, command, "--help"))) <= set(shown.stdout.split()) | {
            "--config"
        }

        def complete(*typed, name=program.name, script=succeed(program, "--completion")):  # noqa: B008
            ask = f"COMP_WORDS=({name} {' '.join(typed)}); COMP_CWORD={len(typed)}; _{name.replace('-', '_')}"
            return succeed("bash", "-c", f'{script}{ask}; echo "${{COMPREPLY[@]}}"').split()

        assert (complete(command[:-1]), complete(command, flag[:-1])) == ([command], [flag])


def manifests(name):
    """With their example Job."""
    folders = [ROOT / "deploy/kubernetes" / each for each in (name, f"example/{name.replace('base', 'replicas')}")]
    text = "---\n".join(succeed(need_program("kustomize"), "build", folder) for folder in folders)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


@pytest.mark.parametrize("name", ["base", "per-node"])
def test_the_manifests_fit_the_schemas_and_each_other(name):
    objects = manifests(name)
    version = kubernetes_validate.latest_version()
    for each in objects.values():
        kubernetes_validate.validate(each, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            {**objects["Service", "shardfeed"], "spec": {"clusterIp": "None"}}, version, strict=True
        )

    replicas = objects["StatefulSet", "shardfeed"]["spec"]
    assert objects["Service", "shardfeed"]["spec"]["clusterIP"] == "None"
    assert objects["Service", "shardfeed"]["spec"]["selector"] == replicas["template"]["metadata"]["labels"]
    assert objects["PodDisruptionBudget", "shardfeed"]["spec"]["selector"] == replicas["selector"]
    first = {**replicas["template"]["metadata"]["labels"], "apps.kubernetes.io/pod-index": "0"}
    assert objects["Service", "shardfeed-rendezvous"]["spec"]["selector"] == first
    assert set(re.findall(r'"image": "[\w-]+:([^"]+)"', json.dumps(list(objects.values())))) == {VERSION}


class Node:
    """Runs containers with their own arguments, variables and mounts, on a private root and network."""

    def __init__(self, lab, objects, authority):
        self.lab = lab
        self.host = Host(lab, "127.0.0.1 localhost shardfeed shardfeed-rendezvous train-fashion-0.train-fashion\n")
        tls = {key: path.read_text() for key, path in authority.issue("server", hosts="DNS:shardfeed").items()}
        tokens = write_tokens(lab.folder / "tokens.toml", trainer=["default"])
        self.fill("shardfeed", objects["ConfigMap", "shardfeed"]["data"])
        self.fill("shardfeed-tls", {"tls.crt": tls["tls_cert"], "tls.key": tls["tls_key"]})
        self.fill("shardfeed-tokens", {"tokens.toml": tokens.read_text()})
        self.fill("shardfeed-client", {"token": secret("trainer"), "ca.crt": authority.path.read_text()})

    def fill(self, volume, files):
        folder = self.lab.folder / "volumes" / volume
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def sandbox(self, workload, rank=None):
        """The start of a command in its container, and that container."""
        pod = workload["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        command = [
            *self.host.enter,
            need_program("bwrap"),
            "--die-with-parent",
            "--dev",
            "/dev",
            "--bind",
            "/proc",
            "/proc",
        ]
        system = [
            "/usr",
            "/bin",
            "/lib",
            "/lib64",
            "/sys",
            "/etc/hosts",
            "/etc/host.conf",
            "/etc/ld.so.cache",
            "/etc/alternatives",
            "/etc/passwd",
        ]
        for path in system:
            command += ["--ro-bind-try", path, path]
        is_read_only = container["securityContext"].get("readOnlyRootFilesystem")
        if not is_read_only:
            command += ["--tmpfs", "/tmp"]
        for mount in container["volumeMounts"]:
            volume = next(each for each in pod["volumes"] if each["name"] == mount["name"])
            source = next(each for key, each in volume.items() if key != "name")
            name = next((source[key] for key in ("name", "secretName", "claimName") if key in source), volume["name"])
            command += ["--ro-bind" if mount.get("readOnly") else "--bind", self.fill(name, {}), mount["mountPath"]]
        for path in [ROOT, BUILD, sys.prefix, sys.base_prefix]:  # Last, since they may lie under /tmp or a volume.
            command += ["--ro-bind-try", path, path]
        for variable in container.get("env", []):
            command += ["--setenv", variable["name"], variable.get("value", rank)]
        if is_read_only:
            command += ["--remount-ro", "/"]
        return [str(word) for word in command], container

    def passes(self, container, probe, host="127.0.0.1"):
        request = container[probe]["httpGet"]
        port = next(each["containerPort"] for each in container["ports"] if each["name"] == request["port"])
        url = f"{request['scheme'].lower()}://{host}:{port}{request['path']}"
        return (
            run(*self.host.enter, need_program("curl"), "--fail", "--insecure", "--noproxy", "*", url).returncode == 0
        )


@pytest.mark.parametrize(
    ("name", "daemon"), [("base", ("StatefulSet", "shardfeed")), ("per-node", ("DaemonSet", "shardfeed-node"))]
)
def test_the_manifests_own_arguments_and_configuration_serve_their_job(lab, authority, name, daemon):
    objects = manifests(name)
    node = Node(lab, objects, authority)
    labels = (np.arange(56_000) % 10).astype("uint8")
    images = np.eye(784, dtype="uint8")[labels].reshape(-1, 28, 28) * 255
    write(node.fill("shardfeed-data", {}) / "fashion/all.h5", {"compression": "lzf"}, image=images, label=labels)

    sandbox, container = node.sandbox(objects[daemon])
    process = lab.start([*sandbox, SERVER, *container["args"]])
    assert json.loads(process.stdout.readline())["message"].startswith("listening on "), process.stderr.read()
    assert json.loads(process.stderr.readline())["level"] == "info"
    assert node.passes(container, "livenessProbe")
    assert node.passes(container, "livenessProbe", "[::1]") or not Path("/proc/net/if_inet6").exists()
    wait_until(lambda: node.passes(container, "readinessProbe"), "it is ready")
    if name == "per-node":  # Its one replica is the rendezvous. Here it shares the node's ports.
        sandbox, container = node.sandbox(objects["StatefulSet", "shardfeed"])
        replica = lab.start([*sandbox, SERVER, *container["args"], "--metrics=127.0.0.1:0"])
        assert "listening on " in replica.stdout.readline(), replica.stderr.read()

    trainers = []
    for rank in range(2):
        sandbox, container = node.sandbox(objects["Job", "train-fashion"], rank)
        python, script, *rest = container["command"]
        assert f"COPY client/examples/{Path(script).name} /opt/" in (ROOT / "deploy/Dockerfile").read_text()
        command = [Path(sys.executable).with_name(python), ROOT / "client/examples" / Path(script).name, *rest]
        trainers.append(lab.start([*sandbox, *command], {"GLOO_SOCKET_IFNAME": "lo"}, subprocess.STDOUT))
    outputs = [trainer.communicate(timeout=3 * PATIENCE)[0] for trainer in trainers]
    assert [trainer.returncode for trainer in trainers] == [0, 0], outputs
    assert "100.0%" in outputs[0]
    assert "shared memory" in succeed(*sandbox, CLIENT, "status")
