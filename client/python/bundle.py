"""Lays out the programs for the wheel, with every library that they load and its licence. CMake runs this."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = ("shardfeed", "shardfeed-server", "shardfeed-sentencepiece")

# Parts of the C library that only HDF5's plug-ins ask for. The host's would not go with ours.
FOR_PLUG_INS = ("libdl.so.2", "libpthread.so.0", "librt.so.1")


def output(*command: str | Path) -> str:
    environment = {**os.environ, "LC_ALL": "C", "LD_PRELOAD": ""}
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment).stdout


def libraries_of(program: Path) -> dict[str, Path]:
    """By the names that they have in the wheel."""
    listing = output("ldd", program)
    loader = re.search(r"^\s*(/\S+) \(0x", listing, re.MULTILINE)
    if loader is None or "not found" in listing:
        sys.exit(f"{program}: its libraries can't all be found; build it again. ldd says:\n{listing}")
    found = {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}
    return {**found, "ld.so": Path(loader[1]), **{name: found["libc.so.6"].with_name(name) for name in FOR_PLUG_INS}}


def debian_packages(files: list[Path]) -> dict[Path, str]:
    """The package of each file that has one. /lib may be a link to /usr/lib, and dpkg knows only one of them."""
    if shutil.which("dpkg-query") is None:
        return {}
    spellings = {
        name: file for file in files for name in {str(file.resolve()), re.sub("^/usr", "", str(file.resolve()))}
    }
    owners = re.findall(r"^([^\s:,]+)(?::\S+)?: (/.*)$", output("dpkg-query", "--search", *spellings), re.MULTILINE)
    return {spellings[name]: package for package, name in owners}


def copy_licences(files: dict[str, Path], helper_packages: Path, folder: Path) -> None:
    folder.mkdir()
    packages = debian_packages(list(files.values()))
    origins = {}
    for package in sorted(set(packages.values())):
        shutil.copy(Path("/usr/share/doc", package, "copyright"), folder / package)
        origins[package] = output(
            "dpkg-query", "--show", "-f", "${source:Package} ${source:Version}\n", package
        ).splitlines()[0]
    if packages:
        shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    rows = [
        "Each library, the file with its terms, and the Debian source package that it was built from, unchanged.",
        "",
    ]
    for name, file in sorted(files.items()):
        if file in packages:
            rows.append(f"{name}\t{packages[file]}\t{origins[packages[file]]}")
        elif file.suffix == ".txt":
            shutil.copy(file, folder)
            rows.append(f"{name}\t{file.name}\thdf5, of Debian 14")
        elif terms := sorted(file.parent.glob("arrow-*.txt")):
            for each in terms:
                shutil.copy(each, folder)
            rows.append(f"{name}\t{terms[0].name}\tpyarrow's wheel, with the symbols of other libraries hidden")
        else:
            rows.append(f"{name}\tunknown")
            print(
                f"warning: {file} is in no Debian package; add its licence before you pass the wheel on",
                file=sys.stderr,
            )
    for about in sorted(helper_packages.glob("*.dist-info")):  # A wheel can't hold these folders themselves.
        name, version = about.stem.split("-")
        shutil.copy(next(about.glob("**/LICENSE*")), folder / name)
        rows.append(f"{name}\t{name}\tits makers' wheel {version}")
    (folder / "INDEX").write_text("\n".join(rows) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("programs", "trampoline", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    shutil.rmtree(args.out, ignore_errors=True)
    for name in ("bin", "lib", "libexec"):
        (args.out / name).mkdir(parents=True)
    libraries = {}
    for name in PROGRAMS:
        shutil.copy(args.trampoline, args.out / "bin" / name)
        shutil.copy(args.programs / name, args.out / "libexec" / name)
        libraries.update(libraries_of(args.programs / name))
    # The system's plug-ins name its libhdf5, though the daemon may have another inside.
    for path in libraries["libc.so.6"].parent.glob("libhdf5_serial.so.*.*"):
        libraries = {**libraries_of(path), path.name.rsplit(".", 2)[0]: path, **libraries}
    for name, path in libraries.items():
        shutil.copy(path, args.out / "lib" / name)
    shutil.copytree(args.programs / "../lib/shardfeed/tokens", args.out / "lib/shardfeed/tokens")
    # These are all headers, so they are inside the programs.
    inside = {"CLI11": Path("/usr/include/CLI/CLI.hpp"), "toml++": Path("/usr/include/toml++/toml.h")}
    if (terms := args.programs / "../lib/shardfeed/hdf5-copyright.txt").exists():
        inside["HDF5 2"] = terms
    copy_licences({**libraries, **inside}, args.out / "lib/shardfeed/tokens/packages", args.out / "licenses")


if __name__ == "__main__":
    main()
