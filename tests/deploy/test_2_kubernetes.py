"""The image and the replicas under a kubelet, with a prefix to their names and a user of their own."""

import json
import threading
from contextlib import contextmanager

import pytest
import yaml

from cluster import Cluster
from guest import PATIENCE
from harness import ROOT, need_program, wait_until
from site_kit import Authority, secret, write_tokens

IMAGE = "localhost/shardfeed:check"
CONFIG = (ROOT / "deploy/kubernetes/base/shardfeed.toml").read_text().replace("/data/fashion", "/data")
ACCESS = f"--server shardfeed:50551 --tls-ca /root/ca.crt --token {secret('admin')}"
SOCKET = "unix:///run/containerd/containerd.sock"
NETWORK = {"type": "bridge", "bridge": "pods", "isGateway": True}
NETWORK["ipam"] = {"type": "host-local", "subnet": "10.88.0.0/24"}
RUNTIME = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { SystemdCgroup = true } }
"""


@pytest.fixture(scope="module")
def image(guest):
    """The Dockerfile's last stage. Its first needs a network, so the package that it would make stands in for it."""
    guest.write("/root/context/Dockerfile", (ROOT / "deploy/Dockerfile").read_text())
    guest.write("/etc/containerd/config.toml", RUNTIME)
    guest.write("/etc/cni/net.d/pods.conf", json.dumps({"cniVersion": "0.4.0", "name": "pods", **NETWORK}))
    guest.do("""
        cd /root
        dpkg --install shardfeed.deb
        install -D shardfeed.deb built/source/build/dist/shardfeed_0.deb
        base=$(buildah from scratch)
        buildah add $base base.tar /
        buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --entrypoint '["sleep", "infinity"]' $base
        buildah commit $base localhost/pause
        buildah tag localhost/pause docker.io/library/debian:12-slim""")
    guest.do(f"""
        cd /root
        sed -n '/^FROM debian:12-slim/,$p' context/Dockerfile > context/last
        buildah build --pull-never --network host --build-context build=built --file context/last --tag {IMAGE} context
        systemctl start containerd""")
    for name in ("localhost/pause", IMAGE):
        guest.do(f"""
            buildah push {name} docker-archive:image.tar:{name}
            ctr --namespace k8s.io images import image.tar
            rm image.tar""")


@pytest.fixture(scope="module")
def cluster(lab, guest, image):
    cluster = Cluster(lab)
    controllers = "statefulset-controller,endpointslice-controller,persistentvolume-binder-controller"
    cluster.start_beside("kube-controller-manager", controllers=controllers)
    cluster.start_beside("kube-scheduler")
    guest.reach_host(cluster.port)
    for path in (cluster.config, cluster.authority, need_program("kubelet")):
        guest.put(path, f"/root/{str(path).rsplit('/', 1)[1]}")
    settings = {
        "kind": "KubeletConfiguration",
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "cgroupDriver": "systemd",
    }
    settings |= {"containerRuntimeEndpoint": SOCKET, "address": "127.0.0.1", "makeIPTablesUtilChains": False}
    guest.write("/root/kubelet.json", json.dumps(settings))
    guest.do("systemd-run --unit kubelet /root/kubelet --kubeconfig /root/kubeconfig --config /root/kubelet.json")
    wait_until(lambda: " Ready" in cluster.kubectl("get", "nodes").stdout, "the node is ready", PATIENCE)
    cluster.do("taint", "node", "guest", "node.kubernetes.io/not-ready-")

    cluster.add_namespace("feed", "restricted")
    authority = Authority(lab.folder)
    tls = authority.issue("server", hosts="DNS:shardfeed")
    tokens = write_tokens(lab.folder / "tokens.toml", admin="*")
    guest.put(authority.path, "/root/ca.crt")
    add_secret = ["create", "secret", "--namespace=feed"]
    cluster.do(*add_secret, "tls", "shardfeed-tls", "--cert", tls["tls_cert"], "--key", tls["tls_key"])
    cluster.do(*add_secret, "generic", "shardfeed-tokens", f"--from-file={tokens}")
    room, named = {"storage": "1Gi"}, {"apiVersion": "v1", "metadata": {"name": "shardfeed-data"}}
    modes = {"accessModes": ["ReadOnlyMany"]}
    volume = {"kind": "PersistentVolume", "spec": {"capacity": room, "hostPath": {"path": "/srv/lines"}, **modes}}
    claim = {"kind": "PersistentVolumeClaim", "spec": {"resources": {"requests": room}, **modes}}
    cluster.do("apply", "--namespace=feed", "--filename=-", input=yaml.safe_dump_all([named | volume, named | claim]))
    return cluster


def deploy(cluster, config):
    pod = "/spec/template/spec"
    changes = {f"{pod}/securityContext/{key}": 2000 for key in ("runAsUser", "runAsGroup")}
    changes[f"{pod}/containers/0/resources"] = {"requests": {"cpu": "10m"}, "limits": {"memory": "600Mi"}}
    patch = json.dumps([{"op": "replace", "path": path, "value": value} for path, value in changes.items()])
    cluster.apply(
        "base",
        namespace="feed",
        namePrefix="team-",
        images=[{"name": "shardfeed", "newName": IMAGE.split(":")[0], "newTag": IMAGE.split(":")[1]}],
        patches=[{"target": {"kind": "StatefulSet"}, "patch": patch}],
        configMapGenerator=[
            {"name": "shardfeed", "behavior": "replace", "literals": ["shardfeed.toml=" + config.replace("5G", "128M")]}
        ],
    )


def ready_addresses(cluster, service="team-shardfeed"):
    slices = cluster.get("feed", "endpointslices", f"--selector=kubernetes.io/service-name={service}")["items"]
    endpoints = [endpoint for each in slices for endpoint in each["endpoints"] or []]
    return sorted(each["addresses"][0] for each in endpoints if each["conditions"]["ready"])


@contextmanager
def names_resolved(cluster, guest):
    """As the cluster's DNS would for the headless Service."""
    done = threading.Event()

    def follow(known=None):
        while not done.wait(1):
            if known != (known := ready_addresses(cluster)):
                guest.write("/etc/hosts", "127.0.0.1 localhost guest\n" + "".join(f"{ip} shardfeed\n" for ip in known))

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def restart(cluster):
    cluster.do("rollout", "restart", "--namespace=feed", "statefulset/team-shardfeed")


def has_rolled_out(cluster):
    return "complete" in cluster.do(
        "rollout", "status", "--watch=false", "--namespace=feed", "statefulset/team-shardfeed"
    )


def pods(cluster):
    return {pod["metadata"]["uid"]: pod for pod in cluster.get("feed", "pods")["items"]}


def test_a_job_gets_each_sample_once_through_a_rolling_restart(cluster, guest):
    deploy(cluster, CONFIG)
    wait_until(lambda: len(ready_addresses(cluster)) == 3, "three replicas are ready", PATIENCE)
    assert len(ready_addresses(cluster, "team-shardfeed-rendezvous")) == 1
    with names_resolved(cluster, guest):
        guest.wait_for(f"shardfeed datasets {ACCESS}")
        pull = f"shardfeed pull default {ACCESS} --values --job live --world-size 2 --batch-size 250 --epochs 1000000"
        ranks = [guest.start(f"{pull} --rank {rank}") for rank in range(2)]

        def take_epochs(count):
            for _ in range(count):
                lines = [rank.stdout.readline() or rank.stderr.read() for rank in ranks for _ in range(2)]
                batches = [json.loads(line) for line in lines]
                assert {batch["epoch"] for batch in batches} == {len(taken)}
                assert sorted(sample for batch in batches for sample in batch["ids"]) == list(range(1000))
                taken.append(batches[0]["state"])

        taken, before = [], pods(cluster)
        take_epochs(1)
        restart(cluster)
        wait_until(lambda: take_epochs(20) or has_rolled_out(cluster), "all have been replaced", PATIENCE)
        take_epochs(600)  # More than the clients and the pipes hold.
        assert not before.keys() & pods(cluster).keys()
        assert {pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods(cluster).values()} == {0}
        ask = f"grpcurl -cacert /root/ca.crt -servername shardfeed -H 'authorization: Bearer {secret('admin')}'"
        said = [guest.do(f"{ask} {ip}:50551 shardfeed.v1.Admin/GetStatus") for ip in ready_addresses(cluster)]
        streams = [stream for text in said for job in json.loads(text).get("jobs", []) for stream in job["streams"]]
        assert {stream["rank"] for stream in streams if stream["state"] == "STATE_RUNNING"} == {0, 1}
    for rank in ranks:
        rank.kill()
    logs = guest.do("cat /var/log/pods/feed_*/shardfeed/*.log").splitlines()
    assert any(json.loads(line.split(" ", 3)[3])["message"].startswith("listening on") for line in logs)
    assert all(json.loads(line.split(" ", 3)[3])["level"] in ("info", "warning") for line in logs)


def test_a_rollout_with_a_mistyped_dataset_stops_at_the_first_pod(cluster, guest):
    before = pods(cluster)
    deploy(cluster, CONFIG + '[dataset.other]\nfiles = ["/data/mistyped"]')
    restart(cluster)
    wait_until(lambda: pods(cluster).keys() - before.keys(), "a pod is replaced", PATIENCE)
    (new,) = pods(cluster).keys() - before.keys()
    guest.wait_for(f"grep 'listening on' /var/log/pods/*_{new}/shardfeed/*.log")
    probes = ["events", f"--field-selector=involvedObject.uid={new}"]

    def failed_probes():
        return sum(each["count"] for each in cluster.get("feed", *probes)["items"] if "503" in each["message"])

    wait_until(lambda: failed_probes() >= 10, "it has been asked for longer than a rollout waits", PATIENCE)
    assert (len(ready_addresses(cluster)), len(before.keys() & pods(cluster).keys())) == (2, 2)
