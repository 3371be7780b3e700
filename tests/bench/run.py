"""Times shardfeed, its peers and the physical limits in turns, and reports medians. `./dev bench` runs this."""

import argparse
import sys
from pathlib import Path

import batching
import chart
import collectives
import cores
import machine
import mixing
import parquet
import photos
import remote
import scaling
import scenarios
import throughput
import tokens
import weather
import weights
from results import Report
from workloads import WORKLOADS, Data

PARTS = ["throughput", "jobs", "cold", "waiting", "streams", "first_batch", "scaling", "cores"]
PARTS += ["remote", "remote_published", "json_lines"]
PARTS += ["web", "web_tokens", "parquet_starts", "photos", "weather", "weights", "mixing", "batching", "all_reduce"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of shardfeed and shardfeed-server")
    parser.add_argument("--peers", type=Path, required=True, help="the folder of the peers' own Python environments")
    parser.add_argument("--folder", type=Path, required=True, help="where the workloads and the results go")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", metavar="WORD", help="only those with one of these in their name")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="the least for each timing")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data; the targets are for 1")
    return parser.parse_args()


def main() -> None:
    args = parse()
    args.folder.mkdir(parents=True, exist_ok=True)
    out = Report({"machine": machine.describe(), "rounds": args.rounds, "seconds": args.seconds, "scale": args.scale})

    def bench(name: str) -> throughput.Bench:
        return throughput.Bench(args, Data.ensure(args.folder, name, args.scale))

    parts = {
        "throughput": lambda: throughput.report([*map(bench, args.workloads)], out),
        "jobs": lambda: scenarios.report_jobs(bench("images_gzip"), out),
        "cold": lambda: scenarios.report_cold([*map(bench, args.workloads)], out),
        "waiting": lambda: scenarios.report_waiting([*map(bench, args.workloads)], out),
        "streams": lambda: scenarios.report_streams(bench("tokens"), out),
        "first_batch": lambda: scenarios.report_first_batch([*map(bench, args.workloads)], out),
        "scaling": lambda: scaling.report(args, out),
        "cores": lambda: cores.report(args, out),
        "remote": lambda: remote.report_hdf5(args, out),
        "remote_published": lambda: remote.report_published(args, out),
        "json_lines": lambda: remote.report_json_lines(args, out),
        "web": lambda: parquet.report_web(args, out),
        "web_tokens": lambda: tokens.report(args, out),
        "parquet_starts": lambda: parquet.report_starts(args, out),
        "photos": lambda: photos.report(args, out),
        "weather": lambda: weather.report(args, out),
        "weights": lambda: weights.report(args, out),
        "mixing": lambda: mixing.report(args, out),
        "batching": lambda: batching.report(args, out),
        "all_reduce": lambda: collectives.report(args.programs, args.folder, args.rounds, out),
    }
    try:
        for name in args.only:
            parts[name]()
            if name == "throughput":
                chart.draw({each: out.runs[each] for each in args.workloads}, args.folder / "results.svg")
    finally:
        out.finish(args.folder)
    print(f"The results are in {args.folder}/results.*")
    if missed := sum(not target.is_met for target in out.targets):
        sys.exit(f"{missed} of {len(out.targets)} targets are missed.")


if __name__ == "__main__":
    main()
