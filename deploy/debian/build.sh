#!/usr/bin/env bash
# build.sh PROGRAMS OUT wraps the programs in one folder as a package in another, and prints its path.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
programs=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
cd "$work"

install -Ds -t root/usr/bin "$programs"/shardfeed{,-server,-sentencepiece}
if compgen -G "$programs/../lib/shardfeed/lib*" >/dev/null; then # Arrow, unless the system has it.
  install -Dm644 -t root/usr/lib/shardfeed "$programs"/../lib/shardfeed/lib*
fi
find "$programs/../lib/shardfeed" -maxdepth 1 -name '*.txt' -exec install -Dm644 -t root/usr/share/doc/shardfeed {} +
mkdir -p root/usr/lib/shardfeed
cp -r --no-preserve=mode "$programs/../lib/shardfeed/tokens" root/usr/lib/shardfeed/
install -Dm644 -t root/lib/systemd/system "$here/../systemd/shardfeed.service"
install -Dm644 -t root/etc/shardfeed "$here/shardfeed.toml"
install -Dm644 -t root/usr/share/doc/shardfeed "$here"/../../docs/*.md "$here"/../{prometheus,grafana}/*
install -Dm644 -t root/usr/share/doc/shardfeed/guides "$here"/../../docs/guides/*.md
mkdir -p root/etc/shardfeed/conf.d root/usr/share/{man/man1,bash-completion/completions}
for name in shardfeed shardfeed-server; do
  "$programs/$name" --man | gzip -9n >"root/usr/share/man/man1/$name.1.gz"
  "$programs/$name" --completion >"root/usr/share/bash-completion/completions/$name"
done
install -D -t root/DEBIAN "$here"/{postinst,postrm,prerm}
echo /etc/shardfeed/shardfeed.toml >root/DEBIAN/conffiles

# dpkg-shlibdeps runs only in what looks like a source package.
install -D /dev/null debian/control
libraries=$(dpkg-shlibdeps --warnings=0 -Sroot -O root/usr/bin/*)
version=$("$programs/shardfeed" --version)
version=${version#* }
architecture=$(dpkg --print-architecture)
sed -e "s/@VERSION@/$version/" -e "s/@ARCHITECTURE@/$architecture/" -e "s/@SIZE@/$(du -sk root | cut -f1)/" \
  -e "s/@LIBRARIES@/${libraries#*=}/" "$here/control" >root/DEBIAN/control

package=$out/shardfeed_${version}_$architecture.deb
dpkg-deb --root-owner-group -z1 --build root "$package" >/dev/null # The default level takes a minute.
echo "$package"
