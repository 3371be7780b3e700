"""Several jobs, a trainer with time to spare, many streams, and the first batch."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack

import limits
import shardfeed
from results import Report, Run, median, rate, run_script, script, spread
from throughput import SHARED, Bench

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


def report_waiting(benches: list[Bench], out: Report) -> None:
    rows = []
    for bench in benches:
        name = bench.data.name
        top = out.runs.get(name, {}).get(SHARED) or [bench.loader() for _ in range(bench.args.rounds)]
        runs = [bench.loader("--step-seconds", 2 * bench.data.batch_size / rate(top)) for _ in range(bench.args.rounds)]
        waited = median(runs, "share_waited")
        out.runs.setdefault("waiting", {})[name] = runs
        times = [bench.data.batch_size / rate(runs), median(runs, "seconds_to_get_a_batch")]
        rows.append(
            [
                f"`{name}`",
                *(f"{1e6 * each:,.0f} µs" for each in times),
                f"{waited:.1%}",
                f"{waited + times[1] / times[0]:.1%}",
            ]
        )
        out.at_most(f"`{name}`, at half the top rate", "of the time waiting", 0.01, waited, "{:.1%}")
    out.table(
        "A trainer that needs half of the top rate.", ["Workload", "A step", "Taking a batch", "Waiting", "Both"], rows
    )


def report_streams(bench: Bench, out: Report) -> None:
    runs = out.runs["streams"] = {f"{count} streams": [] for count in (FEW_STREAMS, MANY_STREAMS)}
    for _ in range(bench.args.rounds):
        for count, each in zip((FEW_STREAMS, MANY_STREAMS), runs.values(), strict=True):
            with bench.serving("--memory", "1G") as running:
                options = json.dumps({"server": running.address, "batch_size": bench.data.batch_size})
                # Longer than the others, since 256 streams hold several epochs ready.
                timing = ["--seconds", 2 * bench.args.seconds, "--warm-steps", 4 * bench.data.steps]
                each.append(run_script("trainer.py", options, "--ranks", count, *timing, "--check", bench.data.folder))
    few, many = runs.values()
    title = f"Samples a second of all ranks together on `{bench.data.name}`, with `--memory 1G`."
    out.table(title, list(runs), [[spread(few), spread(many)]])
    out.at_least(f"{MANY_STREAMS} streams", f"of the rate of {FEW_STREAMS}", 0.8, rate(many) / rate(few), "{:.0%}")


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
