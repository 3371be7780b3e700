"""Checks `device=` of the torch loader against the same batches on the CPU: check_loader.py DATA DEVICE."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from unittest import mock

import torch

import shardfeed.torch
from shardfeed.torch._cuda import gpu

Loaders = Callable[..., shardfeed.torch.Loader]


def sums(batches: Iterable[Any]) -> torch.Tensor:
    return torch.cat([batch["image"].flatten(1).sum(1) for batch in batches]).cpu()


def batches_stay_whole_while_the_device_falls_behind(loaders: Loaders, device: str) -> None:
    busy = torch.ones((4096, 4096) if device == "cuda" else (1, 1), device=device)
    ways: list[dict[str, Any]] = [{}, {"transport": "grpc"}, {"transform": shardfeed.Batch.copy}]
    ways.append({"transform": partial(shardfeed.Batch.to, device=device, non_blocking=True)})
    for way in ways:
        loader, seen = loaders(device=device, **way), []
        for batch in loader:
            assert batch["image"].device.type == device
            assert loader.state_dict() == {"state": batch.state}
            busy.mm(busy)
            seen.append(batch["image"].flatten(1).sum(1))
        assert torch.equal(torch.cat(seen).cpu(), sums(loaders())), way


def a_fork_leaves_the_pass_whole(loaders: Loaders, device: str) -> None:
    def forking(loader: Iterable[shardfeed.Batch]) -> Iterable[shardfeed.Batch]:
        for batch in loader:
            if batch.step == 3:
                if (child := os.fork()) == 0:
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            yield batch

    assert torch.equal(sums(forking(loaders(device=device))), sums(loaders()))


def slots_are_read_with_no_staging_copy(loaders: Loaders, device: str) -> None:
    pin, were_pinned = torch.Tensor.pin_memory, []

    def watched(tensor: torch.Tensor) -> torch.Tensor:
        were_pinned.append(tensor.is_pinned())
        return pin(tensor)

    with mock.patch.object(torch.Tensor, "pin_memory", watched):
        for transport in ("auto", "grpc"):
            sums(loaders(device=device, transport=transport))
    assert set(were_pinned) == {True}
    assert next(iter(loaders(transform=shardfeed.Batch.pin_memory)))["image"].is_pinned()


def a_slot_is_kept_until_its_copy_is_done(loaders: Loaders, device: str) -> None:
    busy = torch.ones((4096, 4096), device=device)

    def delaying(loader: Iterable[shardfeed.Batch]) -> Iterable[shardfeed.Batch]:
        for batch in loader:
            with torch.cuda.stream(gpu(torch.cuda.current_device()).side):
                busy.mm(busy)
            yield batch

    assert torch.equal(sums(delaying(loaders(device=device))), sums(loaders()))


def a_graphs_capture_stays_whole(loaders: Loaders, device: str) -> None:
    """Whole passes start and end during the capture."""
    graph, count, other = torch.cuda.CUDAGraph(), torch.zeros(1, device=device), torch.cuda.current_stream()
    with torch.cuda.graph(graph):
        count += 1
        with torch.cuda.stream(other):
            passes = []
            for transform in (None, shardfeed.Batch.copy):
                with loaders(device=device, transform=transform) as loader:
                    passes.append(list(loader))
    graph.replay()
    graph.replay()
    assert count.item() == 2
    for batches in passes:
        assert torch.equal(sums(batches), sums(loaders()))


def main() -> None:
    data, device = sys.argv[1:]
    checks = [batches_stay_whole_while_the_device_falls_behind, a_fork_leaves_the_pass_whole]
    if device == "cuda":
        checks += [slots_are_read_with_no_staging_copy, a_slot_is_kept_until_its_copy_is_done]
        checks += [a_graphs_capture_stays_whole]
    with shardfeed.serve(data) as server:
        for check in checks:
            check(partial(shardfeed.torch.Loader, server=server, batch_size=100), device)
            print("passed:", check.__name__.replace("_", " "), flush=True)


if __name__ == "__main__":
    main()
