#!/usr/bin/env bash
# take_hdf5.sh FOLDER leaves HDF5 2.x there: the headers, static library and licence of Debian 14's libhdf5-dev.
# It comes from this machine's own mirror, signed, and nothing is installed. Where there is none it exits with 3.
set -euo pipefail
out=$1
[[ ! -f $out/libhdf5.a ]] || exit 0
grep -qsx ID=debian /etc/os-release || exit 3
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # That is apt's notation.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | sed -n 1p)
[[ -n $mirror ]] || exit 3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache "$out"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
  -o "Dir::Cache=$work/cache" -o Dir::State::Status=/dev/null -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
"${apt[@]}" update --error-on=any
"${apt[@]}" download libhdf5-dev
dpkg-deb --extract libhdf5-dev_*.deb .
grep -qE '^#define H5_VERS_MAJOR +2$' usr/include/hdf5/serial/H5public.h
cp -r usr/include/hdf5/serial/. "$out/include"
cp usr/share/doc/libhdf5-dev/copyright "$out/copyright"

# A later C library has new names for these, which also read binary numbers.
renames=()
for name in sscanf strtol strtoll strtoul strtoull; do renames+=(--redefine-sym "__isoc23_$name=$name"); done
objcopy "${renames[@]}" usr/lib/*/libhdf5_serial.a libhdf5.a
mv libhdf5.a "$out/"
