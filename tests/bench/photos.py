"""A random resized crop and a flip of JPEGs, beside Pillow, torchvision and DALI; and a folder of a million files."""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

import daemon
from photos_peer import BATCH, SIDE
from results import MIB, Report, Run, rate, run_script, spread
from workloads import ensure_workload

PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")
TARS, IN_A_TAR, FILES, CLASSES = 8, 512, 10**6, 1000
MEMORY, ALLOWANCE = 256 * MIB, 150 * MIB


def make_jpegs(random: np.random.Generator, count: int) -> list[bytes]:
    """Of ImageNet's usual sizes and about its 100 KB. Wallpapers are smoother than photographs, so they get grain."""
    sources = [Image.open(path).convert("RGB").reduce(2) for path in sorted(PHOTOGRAPHS.glob("*.jpg"))]
    jpegs = []
    for number in range(count):
        source = sources[number % len(sources)]
        width, height = [(500, 375), (500, 375), (500, 333), (375, 500)][random.integers(4)]
        left, top = (int(random.integers(room + 1)) for room in (source.width - width, source.height - height))
        values = np.asarray(source.crop((left, top, left + width, top + height)))
        grainy = (values + random.normal(0, 14, (height, width, 1))).clip(0, 255).astype("uint8")
        Image.fromarray(grainy).save(out := io.BytesIO(), "JPEG", quality=91, subsampling=2 * int(random.integers(2)))
        jpegs.append(out.getvalue())
    return jpegs


def write_photos(folder: Path, random: np.random.Generator, scale: float) -> None:
    jpegs = make_jpegs(random, max(BATCH, int(IN_A_TAR * scale)))
    for number in range(TARS):
        with tarfile.open(folder / f"part-{number}.tar", "w") as archive:
            for row in random.permutation(len(jpegs)):
                for ending, contents in ("cls", b"%d" % random.integers(CLASSES)), ("jpg", jpegs[row]):
                    member = tarfile.TarInfo(f"{number}-{row}.{ending}")
                    member.size = len(contents)
                    archive.addfile(member, io.BytesIO(contents))


def crops_table(path: Path) -> str:
    """For `crops`: where each of a tar's pictures lies, with several of torchvision's boxes."""
    torch.manual_seed(0)
    lines = []
    with tarfile.open(path) as archive:
        for member in 4 * [each for each in archive if each.name.endswith(".jpg")]:
            picture = Image.open(archive.extractfile(member) or io.BytesIO())
            box = RandomResizedCrop.get_params(picture, (0.08, 1), (3 / 4, 4 / 3))
            lines.append(" ".join(map(str, (member.offset_data, member.size, *box))))
    return "\n".join(lines)


def report_rates(args: argparse.Namespace, out: Report) -> None:
    data = ensure_workload(args.folder, "photos", args.scale, write_photos)
    timing = ["--seconds", max(5, args.seconds), "--warm-steps", 8]

    def ours(steps: str) -> Run:
        with daemon.serving(args.programs, data, "--cache-dir", args.folder / "cache", "--memory", "1G") as running:
            options = {"server": running.address, "batch_size": BATCH, "fields": ["jpg", "cls"]}
            options["image"] = {"jpg": f"random_resized_crop={SIDE},flip,{steps}"}
            return run_script("trainer.py", json.dumps(options), *timing)

    def peer(way: str, python: object = sys.executable) -> Run:
        return run_script("photos_peer.py", data, "--way", way, *timing, python=python)

    def limit() -> Run:
        table = crops_table(data / "part-0.tar")
        command = [args.programs.parent / "tests/crops", str(timing[1]), data / "part-0.tar"]
        return Run(float(subprocess.check_output(command, input=table, text=True)))

    contenders: dict[str, Callable[[], Run]] = {
        "shardfeed": partial(ours, ""),
        "shardfeed, normalised to float32": partial(ours, "normalize=imagenet"),
        "Pillow": partial(peer, "pillow"),
        "torchvision, tuned": partial(peer, "torchvision"),
        "DALI": partial(peer, "dali", args.peers / "dali/bin/python"),
        "Limit: decoding the crops": limit,
    }
    if not (args.peers / "dali").exists():
        del contenders["DALI"]
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(args.rounds):
        for name, contender in contenders.items():
            runs[name].append(contender())
    out.runs["photos"] = runs
    out.table("Pictures a second.", ["", "`photos`"], [[name, spread(each)] for name, each in runs.items()])
    own = rate(runs["shardfeed"])
    quickest = max((name for name in ("torchvision, tuned", "DALI") if name in runs), key=lambda name: rate(runs[name]))
    out.at_least("`photos`", quickest, 1.8, own / rate(runs[quickest]))
    out.at_least("`photos`", "Pillow", 2.6, own / rate(runs["Pillow"]))
    out.at_least("`photos`", "of the limit", 0.75, own / rate(runs["Limit: decoding the crops"]), "{:.0%}")


def write_small_files(folder: Path, random: np.random.Generator, scale: float) -> None:
    """Links to one tiny picture in each class, so that they take little of the disk."""
    for label in range(CLASSES):
        (own := folder / f"n{label:08}").mkdir()
        Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8)).save(first := own / "first.JPEG")
        for number in range(1, int(FILES * scale) // CLASSES):
            (own / f"{own.name}_{number}.JPEG").hardlink_to(first)
    time.sleep(4)  # A listing is kept only once its folder has been at rest.


def report_starts(args: argparse.Namespace, out: Report) -> None:
    data, cache = (
        ensure_workload(args.folder, "small_files", args.scale, write_small_files),
        args.folder / "files-cache",
    )
    shutil.rmtree(cache, ignore_errors=True)
    for case, most in ("first start", 30), ("with a cached listing", 2):
        began = time.perf_counter()
        with daemon.serving(args.programs, data, "--cache-dir", cache, "--memory", MEMORY) as running:
            running.pull("--steps", 1, "--image", "image:decode")
            out.at_most("A million files", f"to the first batch, {case}", most, time.perf_counter() - began, "{:.2f} s")
            peak = running.peak_memory() / MIB
        out.at_most("A million files", f"of memory, {case}", (MEMORY + ALLOWANCE) / MIB, peak, "{:,.0f} MiB")


def report(args: argparse.Namespace, out: Report) -> None:
    report_rates(args, out)
    report_starts(args, out)
