"""The virtual machine that make_guest.sh has prepared. Nothing in it can reach the host or beyond, but through ssh."""

import subprocess
from pathlib import Path

from harness import BUILD, free_port, need_program, wait_until

PARTS = BUILD / "guest"
PATIENCE = 900  # Its processor is emulated, since KVM may be absent, or hang where it is nested.


class Guest:
    def __init__(self, lab):
        self.lab, port, disk = lab, free_port(), lab.folder / "disk"
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", PARTS / "root", disk, "12G"], check=True)
        command = [need_program("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-m", "3G"]
        command += ["-nodefaults", "-display", "none", "-serial", f"file:{lab.folder / 'console'}"]
        command += [
            "-kernel",
            PARTS / "kernel",
            "-initrd",
            PARTS / "initrd",
            "-append",
            "root=/dev/vda rw console=ttyS0 mitigations=off systemd.mask=serial-getty@ttyS0.service",
        ]
        command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"]
        command += ["-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22"]
        machine = lab.start(command)
        self.ssh = ["ssh", "-F", "none", "-i", str(PARTS / "key"), "-p", str(port), "root@127.0.0.1"]
        for option in ("BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=error"):
            self.ssh += ["-o", option]

        def has_booted():
            assert machine.poll() is None, machine.stderr.read()
            return subprocess.run([*self.ssh, "-o", "ConnectTimeout=5", "true"], capture_output=True).returncode == 0

        wait_until(has_booted, "the guest has booted", PATIENCE)
        shared = lab.folder / "ssh"  # One connection, since each login takes seconds.
        lab.start([*self.ssh, "-N", "-M", "-S", shared])
        wait_until(shared.exists, "it can be shared", PATIENCE)
        self.ssh += ["-S", str(shared)]

    def run(self, script, input=None):
        return subprocess.run([*self.ssh, script], input=input, capture_output=True, text=True, timeout=PATIENCE)

    def do(self, script, input=None):
        result = self.run(f"set -e\n{script}", input)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, script):
        return self.lab.start([*self.ssh, script])

    def write(self, path, text):
        self.do(f"mkdir -p {Path(path).parent}; cat > {path}.new; mv {path}.new {path}", text)

    def put(self, source, path):
        with open(source, "rb") as file:
            subprocess.run([*self.ssh, f"install -D /dev/stdin {path}"], stdin=file, check=True)

    def reach_host(self, port):
        """That port of the guest's loopback leads to the host's."""
        self.lab.start([*self.ssh, "-S", "none", "-N", "-R", f"127.0.0.1:{port}:127.0.0.1:{port}"])

    def wait_for(self, script):
        wait_until(lambda: self.run(script).returncode == 0, f"`{script}` succeeds", PATIENCE)
