"""The manifests, as a real API server and its controllers take them. tests/deploy/ runs their pods."""

import pytest

from cluster import Cluster
from harness import Lab, wait_until

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("api"))
    try:
        cluster = Cluster(lab)
        cluster.start_beside("kube-controller-manager", controllers="statefulset-controller,job-controller")
        yield cluster
    finally:
        lab.close()


def images(tag):
    return [{"name": name, "newTag": tag} for name in ("shardfeed", "shardfeed-trainer")]


@pytest.mark.parametrize("prefix", ["", "team-"])
def test_the_replicas_are_admitted_as_restricted_and_upgraded_beside_a_job(cluster, prefix):
    namespace = f"{prefix}feed"
    cluster.add_namespace(namespace, "restricted")
    cluster.apply("base", namespace=namespace, namePrefix=prefix)
    cluster.apply("example/replicas", namespace=namespace)
    wait_until(lambda: len(cluster.get(namespace, "pods")["items"]) == 5, "the controllers have made all pods")

    def selected_by(service):
        selector = cluster.get(namespace, "service", prefix + service)["spec"]["selector"]
        pods = cluster.get(namespace, "pods", "--selector", ",".join(map("=".join, selector.items())))
        return [pod["metadata"]["name"] for pod in pods["items"]]

    assert selected_by("shardfeed") == [f"{prefix}shardfeed-{i}" for i in range(3)]
    assert selected_by("shardfeed-rendezvous") == [f"{prefix}shardfeed-0"]
    said = cluster.apply("base", namespace=namespace, namePrefix=prefix, images=images("next"))
    assert f"statefulset.apps/{prefix}shardfeed configured" in said
    (container,) = cluster.get(namespace, "statefulset", f"{prefix}shardfeed")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "shardfeed:next"


def test_a_daemon_on_each_node_needs_a_privileged_namespace(cluster):
    cluster.add_namespace("baseline", "baseline")
    refused = cluster.kubectl("apply", "--filename=-", input=cluster.render("per-node", namespace="baseline"))
    assert "violate PodSecurity" in refused.stderr
    cluster.add_namespace("nodes", "privileged")
    cluster.apply("per-node", namespace="nodes")
    cluster.apply("example/per-node", namespace="nodes")
    assert "daemonset.apps/shardfeed-node configured" in cluster.apply(
        "per-node", namespace="nodes", images=images("next")
    )
