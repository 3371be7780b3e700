#!/usr/bin/env bash
# bare_debian.sh PACKAGE FOLDER, as root: makes a bare Debian 12 in FOLDER, installs the package there, and has the
# package's own user serve a file with the unit's command and the sample configuration.
set -euo pipefail
package=$1
root=$2

if [[ $$ != 1 ]]; then
  rm -rf --one-file-system "$root"
  # Whatever it starts or mounts ends with it.
  exec unshare --fork --pid --kill-child --mount "$0" "$package" "$root"
fi

# shellcheck disable=SC2016 # These are apt's own variables.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian' | sed -n 1p)
debootstrap --variant=minbase bookworm "$root" "$mirror" >"$root.log"
mount -t proc proc "$root/proc"
cp "$package" "$root/tmp/shardfeed.deb"
chroot "$root" sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends /tmp/shardfeed.deb' >>"$root.log" 2>&1

mkdir "$root/srv/shardfeed"
seq 1000 | sed 's/^/line /' >"$root/srv/shardfeed/lines.txt"
# In a network of its own, so that the sample's port is free.
unshare --net bash -euo pipefail -s "$root" <<'EOF'
ip link set lo up
unit=$1/lib/systemd/system/shardfeed.service
setting() { sed -n "s/^$1=//p" "$unit"; }
chroot --userspec="$(setting User):$(setting Group)" "$1" env $(setting Environment) $(setting ExecStart) </dev/null &
chroot --userspec=nobody "$1" shardfeed pull default --connect-timeout 30 | grep '1,000 samples'
kill $!
wait $!
[[ -n $(chroot "$1" find /var/cache/shardfeed -type f -user shardfeed) ]]
EOF

chroot "$root" dpkg --purge shardfeed >>"$root.log"
[[ ! -e $root/etc/shardfeed && ! -e $root/var/cache/shardfeed ]]
echo "$(basename "$package") installs, serves as its own user, and purges"
