"""The rate at which batches reach a device, beside a tuned DataLoader with pinned memory."""

import argparse
import os
import time
from collections.abc import Callable, Iterator

import torch

import consumer
import daemon
import shardfeed.torch
import torch_peers
from cores import enlarged
from results import Report, Run, spread
from workloads import Data

WORKLOADS = ("tokens", "images_gzip", "images", "fields")


def timed(batches: Iterator[consumer.Batch], device: str, seconds: float) -> Run:
    samples, start = 0, time.perf_counter()
    while not samples or time.perf_counter() - start < seconds:
        on_device = [tensor.to(device, non_blocking=True) for tensor in next(batches).values()]
        samples += len(on_device[0])
    on_device[0].cpu()
    return Run(samples / (time.perf_counter() - start))


def rounds(batches: Iterator[consumer.Batch], args: argparse.Namespace) -> list[Run]:
    """After the first batch and one round, which use up what was read ahead."""
    next(batches)
    return [timed(batches, args.device, args.seconds) for _ in range(args.rounds + 1)][1:]


def ours(data: Data, args: argparse.Namespace, transform: Callable[[shardfeed.Batch], object] | None) -> list[Run]:
    flags = ["--memory", max(data.decoded_bytes // 3, 256 << 20), "--cache-dir", args.folder / "cache"]
    with (
        daemon.serving(args.programs, data.folder, *flags) as running,
        shardfeed.torch.Loader(
            server=running.address,
            batch_size=data.batch_size,
            shuffle_bytes=32 << 20,
            device=args.device,
            transform=transform,
        ) as loader,
    ):
        return rounds(consumer.endless(loader), args)


def report(args: argparse.Namespace, out: Report) -> None:
    torch.set_num_threads(1)
    cores = len(os.sched_getaffinity(0))
    for name in WORKLOADS:
        data = enlarged(Data.ensure(args.folder, name, args.scale))
        runs = out.runs[name] = {"shardfeed": ours(data, args, None), "shardfeed, staged": ours(data, args, dict)}
        for workers in (cores // 2, cores) if data.is_compressed else (0, cores // 2):
            runs[f"DataLoader, {workers} workers"] = rounds(
                torch_peers.endless_batches("tuned", data, workers, pin_memory=args.device == "cuda"), args
            )
        title = f"Samples a second to {args.device}, of {data.decoded_bytes // data.samples:,} bytes each."
        out.table(title, ["", f"`{name}`"], [[way, spread(each)] for way, each in runs.items()])
        out.beat(name, "DataLoader", 1)
