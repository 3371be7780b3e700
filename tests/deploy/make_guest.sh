#!/usr/bin/env bash
# make_guest.sh PACKAGE FOLDER leaves there a Debian 12 guest with all that the package needs, but without it: its root
# folder, its kernel, and a key for ssh. It also holds a base for container images, since the guest has no network.
set -euo pipefail
package=$(realpath "$1")
mkdir -p "$2"
cd "$2"
needs="$(dpkg-deb --field "$package" Depends), python3"
wanted="$needs $(sha256sum <"$OLDPWD/${BASH_SOURCE[0]}")"
[[ $wanted != "$(cat made 2>/dev/null)" ]] || exit 0
rm -rf made root key key.pub

# In a namespace, so that its mounts end with it.
inside() {
  # shellcheck disable=SC2016 # That shell expands them.
  DEBIAN_FRONTEND=noninteractive unshare --mount sh -c 'mount -t proc proc root/proc && exec chroot root "$@"' - "$@"
}

# shellcheck disable=SC2016 # These are apt's own variables.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian' | sed -n 1p)
debootstrap --variant=minbase bookworm root "$mirror"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
echo force-unsafe-io >root/etc/dpkg/dpkg.cfg.d/unsafe-io
inside apt-get update
inside apt-get satisfy -y --no-install-recommends "$needs"
inside apt-get clean
tar -C root -cf base.tar --exclude ./etc/apt/sources.list --exclude './var/lib/apt/lists/*' .

inside apt-get install -y --no-install-recommends buildah containerd containernetworking-plugins crun curl dbus iproute2 \
  iptables linux-image-cloud-amd64 man-db openssh-server procps sudo systemd-sysv udev
inside apt-get clean
inside systemctl disable containerd
inside systemctl enable systemd-networkd
rm -r root/usr/sbin/policy-rc.d root/etc/apt/sources.list root/var/lib/apt/lists/*
mv base.tar root/root/
echo guest >root/etc/hostname
printf '127.0.0.1 localhost guest\n' >root/etc/hosts
: >root/etc/resolv.conf
printf '[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' >root/etc/systemd/network/own.network
ssh-keygen -q -t ed25519 -N '' -f key
install -Dm600 key.pub root/root/.ssh/authorized_keys
cp root/boot/vmlinuz-* kernel
cp root/boot/initrd.img-* initrd
echo "$wanted" >made
