"""Several jobs, files outside the page cache, a trainer with time to spare, many streams, and the first batch."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial

import limits
import machine
import shardfeed
from results import Report, Run, median, rate, run_script, script, spread
from throughput import DATA_LOADER, SHARED, WORKERS, Bench

JOBS = 4
MANY_STREAMS, FEW_STREAMS = 256, 4


def first_epochs(bench: Bench, commands: list[list[str]]) -> Run:
    """All start together, once they have imported what they need."""
    timing = ["--on-cue", "--warm-steps=0", f"--whole-steps={bench.data.steps}"]
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(subprocess.Popen(each + timing, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for each in commands
        ]
        pipes = [(job.stdin, job.stdout) for job in jobs if job.stdin and job.stdout]
        for _, answers in pipes:
            answers.readline()
        start = time.perf_counter()
        for cue, _ in pipes:
            cue.write(b"\n")
            cue.flush()
        for _, answers in pipes:
            json.loads(answers.readline())
        run = Run(len(jobs) * bench.data.samples / (time.perf_counter() - start))
    if any(job.returncode for job in jobs):
        raise SystemExit("a job failed")
    return run


def report_jobs(bench: Bench, out: Report) -> None:
    ours, theirs = [], []
    for _ in range(bench.args.rounds):
        with bench.serving("--memory", 2 * bench.decoded) as running:
            options = {"server": running.address, "batch_size": bench.data.batch_size}
            jobs = [
                script("trainer.py", json.dumps(options | {"seed": seed}), "--check", bench.data.folder)
                for seed in range(JOBS)
            ]
            ours.append(first_epochs(bench, jobs))
        peer = script("torch_peers.py", bench.data.folder, "--way=tuned", "--workers=2")
        theirs.append(first_epochs(bench, [peer] * JOBS))
    out.runs["jobs"] = {"shardfeed": ours, "DataLoaders": theirs}
    title = f"Samples a second of {JOBS} jobs together, in their first epoch of `{bench.data.name}`."
    out.table(title, list(out.runs["jobs"]), [[spread(ours), spread(theirs)]])
    out.at_least(f"{JOBS} jobs", f"{JOBS} DataLoaders", 6, rate(ours) / rate(theirs))


def report_cold(benches: list[Bench], out: Report) -> None:
    def ours(bench: Bench) -> Run:
        with bench.serving("--memory", bench.memory) as running:
            machine.evict(bench.data.paths)
            options = json.dumps({"server": running.address, **bench.order})
            return first_epochs(bench, [script("trainer.py", options, "--check", bench.data.folder)])

    def theirs(bench: Bench, workers: int) -> Run:
        machine.evict(bench.data.paths)
        return first_epochs(bench, [script("torch_peers.py", bench.data.folder, "--way=tuned", "--workers", workers)])

    for bench in benches:
        contenders = {"shardfeed": partial(ours, bench)}
        contenders |= {f"{DATA_LOADER}, {words}": partial(theirs, bench, count) for count, words in WORKERS.items()}
        case, title = f"{bench.data.name}, cold", "Samples a second in a first epoch, with no file in the page cache."
        out.race(case, title, contenders, bench.args.rounds)
        out.beat(case, DATA_LOADER, 1)


def microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f} µs"


def report_waiting(benches: list[Bench], out: Report) -> None:
    rows = []
    for bench in benches:
        name, runs, released = bench.data.name, [], []
        top = out.runs.get(name, {}).get(SHARED) or [bench.loader() for _ in range(bench.args.rounds)]
        step = 2 * bench.data.batch_size / rate(top)
        for _ in range(bench.args.rounds):
            runs.append(bench.loader("--step-seconds", step))
            if (bench.args.peers / "release").exists():
                released.append(bench.released_loader("--step-seconds", step))
        out.runs.setdefault("waiting", {}).update({name: runs, f"{name}, the first release": released})
        waited, taking = median(runs, "share_waited"), median(runs, "seconds_to_get_a_batch")
        out.at_most(f"`{name}`, at half the top rate", "of the time waiting", 0.01, waited, "{:.1%}")
        rows.append(
            [f"`{name}`", microseconds(bench.data.batch_size / rate(runs)), f"{waited:.1%}", microseconds(taking), ""]
        )
        if released:
            before = median(released, "seconds_to_get_a_batch")
            rows[-1][-1] = microseconds(before)
            out.at_most(f"`{name}`, taking a batch", "of the first release's time", 1 / 3, taking / before, "{:.0%}")
    heads = ["Workload", "A step", "Waiting", "Taking a batch", "In the first release"]
    out.table("A trainer that needs half of the top rate.", heads, rows)


def report_streams(bench: Bench, out: Report) -> None:
    runs = out.runs["streams"] = {f"{count} streams": [] for count in (FEW_STREAMS, MANY_STREAMS)}
    for _ in range(bench.args.rounds):
        for count, each in zip((FEW_STREAMS, MANY_STREAMS), runs.values(), strict=True):
            with bench.serving("--memory", "1G") as running:
                options = json.dumps({"server": running.address, "batch_size": bench.data.batch_size})
                # Longer than the others, since 256 streams hold several epochs ready.
                timing = ["--seconds", 2 * bench.args.seconds, "--warm-steps", 4 * bench.data.steps]
                timing += ["--daemon", running.process.pid]
                each.append(run_script("trainer.py", options, "--ranks", count, *timing, "--check", bench.data.folder))
    few, many = runs.values()
    costs = [median(each, "daemon_seconds_for_a_batch") for each in (few, many)]
    rows = [
        ["Samples a second", spread(few), spread(many)],
        ["The daemon's time for a batch", *map(microseconds, costs)],
    ]
    out.table(f"All ranks together on `{bench.data.name}`, with `--memory 1G`.", ["", *runs], rows)
    what = f"the daemon's time for a batch at {FEW_STREAMS}"
    out.at_most(f"{MANY_STREAMS} streams", what, 1.25, costs[1] / costs[0], "{:.2f}x")


def first_batch(bench: Bench, **origin: object) -> tuple[float, str]:
    """The seconds from starting the daemon, and the batch's state."""
    start = time.perf_counter()
    with bench.serving("--memory", bench.memory) as running:
        options = {"server": running.address, "rank": 0, "world_size": 1, **bench.order, **origin}
        with shardfeed.Loader(**options) as loader:  # type: ignore[arg-type]
            state = next(iter(loader)).state
            return time.perf_counter() - start, state


def report_first_batch(benches: list[Bench], out: Report) -> None:
    rows = []
    for bench in benches:
        name, allowed = bench.data.name, 0.5
        if name == "tokens":  # Its samples share chunks.
            samples = bench.data.samples * bench.order["shuffle_bytes"] / bench.decoded
            allowed += samples / limits.measure(bench.args.programs, bench.data, "inflate", 1).samples_per_second
        _, state = first_batch(bench, skip_steps=bench.data.steps * 99 // 100 - 1)
        rounds = [(first_batch(bench)[0], first_batch(bench, resume=state)[0]) for _ in range(bench.args.rounds)]
        times = [statistics.median(each) for each in zip(*rounds, strict=True)]
        rows.append([f"`{name}`", *(f"{each:.2f} s" for each in times)])
        out.at_most(f"`{name}`, first batch", "at the start or at 99%", allowed, max(times), "{:.2f} s")
    out.table("From the daemon's start to the first batch.", ["Workload", "At the start", "Resumed at 99%"], rows)
