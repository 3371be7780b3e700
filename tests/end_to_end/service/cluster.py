"""Kubernetes' own API server and controllers, on loopback."""

import json
import shutil

import yaml

from harness import ROOT, free_ports, make_certificate, need_program, run, succeed, wait_until


class Cluster:
    def __init__(self, lab):
        self.lab, self.folder = lab, lab.folder / "cluster"
        self.folder.mkdir()
        store, peers, self.port = free_ports(3)
        authority = make_certificate(self.folder, "authority")
        self.authority, (certificate, key) = authority[0], make_certificate(self.folder, "api", authority)
        (self.folder / "tokens.csv").write_text("of-this-test,admin,1,system:masters\n")
        store, peers = (f"http://127.0.0.1:{port}" for port in (store, peers))
        self.start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peers,
        )
        self.start(
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=self.port,
            tls_cert_file=certificate,
            tls_private_key_file=key,
            token_auth_file=self.folder / "tokens.csv",
            service_account_issuer="https://localhost",
            service_account_key_file=certificate,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.96.0.0/16",
            watch_cache="false",  # It needs a later etcd than some have.
            disable_admission_plugins="ServiceAccount",
        )
        access = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": self.authority.name}
        self.config = self.folder / "kubeconfig"
        parts = {"cluster": access, "user": {"token": "of-this-test"}, "context": {"cluster": "own", "user": "own"}}
        lists = {f"{kind}s": [{"name": "own", kind: part}] for kind, part in parts.items()}
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "own", **lists}))
        wait_until(lambda: self.kubectl("get", "--raw=/readyz").returncode == 0, "the API server is ready")

    def start(self, program, **flags):
        command = [need_program(program), *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
        with (self.folder / f"{program}.log").open("w") as log:
            self.lab.start(command, stderr=log)

    def start_beside(self, program, **flags):
        self.start(program, kubeconfig=self.config, secure_port=0, leader_elect="false", **flags)

    def kubectl(self, *arguments, input=None):
        own = [f"--kubeconfig={self.config}", f"--cache-dir={self.folder / 'cache'}"]
        return run(need_program("kubectl"), *own, *arguments, input=input)

    def do(self, *arguments, input=None):
        """With no warning either, which is how Pod Security speaks of a workload."""
        result = self.kubectl(*arguments, input=input)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout

    def get(self, namespace, *what):
        return json.loads(self.do("get", "--namespace", namespace, "--output=json", *what))

    def add_namespace(self, name, level):
        self.do("create", "namespace", name)
        self.do(
            "label", "namespace", name, *(f"pod-security.kubernetes.io/{mode}={level}" for mode in ("enforce", "warn"))
        )

    def render(self, base, **settings):
        """An overlay of one of the project's folders."""
        overlay = self.folder / "overlay"
        shutil.copytree(ROOT / "deploy/kubernetes", overlay / "project", dirs_exist_ok=True)
        (overlay / "kustomization.yaml").write_text(yaml.safe_dump({"resources": [f"project/{base}"], **settings}))
        return succeed(need_program("kustomize"), "build", overlay)

    def apply(self, base, **settings):
        return self.do("apply", "--filename=-", input=self.render(base, **settings))
