"""The bundle's benchmarks. Its other modules come from tests/bench."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import to_device

import cores
import machine
import shardfeed
from results import Report
from workloads import Data


def write(args: argparse.Namespace, name: str) -> None:
    cores.enlarged(Data.ensure(args.folder, name, args.scale))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["data", "to-device", "cores"])
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()
    args.programs = Path(shardfeed.__file__).with_name("bin")
    if args.part == "data":
        with ProcessPoolExecutor() as pool:
            for written in [pool.submit(write, args, name) for name in to_device.WORKLOADS]:
                written.result()
        return
    print(machine.describe(), end="\n\n")
    out = Report({})
    (cores if args.part == "cores" else to_device).report(args, out)
    for target in out.targets:
        print(f"{target.case}: {target.measured} the quicker DataLoader")


if __name__ == "__main__":
    main()
