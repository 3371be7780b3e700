"""Gathers the GPU checks, with their libraries and data, for `./dev gpu-check`."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ("gpu_test", "gpu_all_reduce", "collective_test", "all_reduce")
SHARE_OF_FASHION = 0.25  # The whole would take 30 of the archive's 48 MB.

# The driver is the machine's, and must run on the machine's C library.
HOSTS_OWN = re.compile(r"lib(c|m|dl|rt|pthread|resolv|cuda)\.so")

# Python must keep its own libraries.
WRAPPER = """#!/bin/sh
bundle=$(dirname "$0")/../../..
LD_LIBRARY_PATH=$bundle/lib exec "$bundle/bin/$(basename "$0")" "$@"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--without-nccl", action="store_true", help="use the GPU machine's, or its torch's")
    args = parser.parse_args()
    shutil.rmtree(args.out, ignore_errors=True)
    package = args.out / "python" / "shardfeed"
    shutil.copytree(ROOT / "client/python/shardfeed", package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in (args.out / "bin", args.out / "lib", package / "bin"):
        folder.mkdir()
    programs = [args.build / "bin" / name for name in ("shardfeed", "shardfeed-server")]
    for program in programs:
        (package / "bin" / program.name).write_text(WRAPPER)
        (package / "bin" / program.name).chmod(0o755)
    for program in [
        *programs,
        args.build / "client/examples/train_fashion",
        *(args.build / "tests" / name for name in TESTS),
    ]:
        subprocess.run(["strip", "-o", args.out / "bin" / program.name, program], check=True)
        for name, path in re.findall(r"(\S+) => (/.*) \(0x", subprocess.check_output(["ldd", program], text=True)):
            is_wanted = not HOSTS_OWN.match(name) and not (args.without_nccl and name.startswith("libnccl"))
            if is_wanted and not (args.out / "lib" / name).exists():
                shutil.copy(path, args.out / "lib" / name)
    shutil.copy(ROOT / "tests/gpu/run.sh", args.out)
    for module in [*ROOT.glob("tests/gpu/*.py"), *ROOT.glob("tests/bench/*.py")]:
        shutil.copy(module, package.parent)
    fashion = [ROOT / "client/examples/fashion_data.py", args.out / "fashion", str(SHARE_OF_FASHION)]
    subprocess.run([sys.executable, *fashion], check=True)
    subprocess.run([sys.executable, ROOT / "tests/bench/gradients.py", args.out], check=True)


if __name__ == "__main__":
    main()
