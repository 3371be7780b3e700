"""Times torch.distributed's all-reduce of a list of gradients in three ways, under `shardfeed launch`."""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist

LARGE = 1 << 19  # Elements from which a gradient goes alone.


def one_by_one(gradients: list[torch.Tensor]) -> None:
    for gradient in gradients:
        dist.all_reduce(gradient)
        gradient.div_(dist.get_world_size())


def all_in_flight(gradients: list[torch.Tensor]) -> None:
    for gradient, work in [(gradient, dist.all_reduce(gradient, async_op=True)) for gradient in gradients]:
        work.wait()
        gradient.div_(dist.get_world_size())


class Fused:
    def __init__(self, gradients: list[torch.Tensor]) -> None:
        self.buffer = gradients[0].new_empty(sum(len(each) for each in gradients if len(each) < LARGE))

    def __call__(self, gradients: list[torch.Tensor]) -> None:
        small = [each for each in gradients if len(each) < LARGE]
        one_by_one([each for each in gradients if len(each) >= LARGE])
        dist.all_reduce(torch.cat(small, out=self.buffer))
        for gradient, part in zip(small, torch.split(self.buffer, [len(each) for each in small]), strict=True):
            torch.div(part, dist.get_world_size(), out=gradient)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=Path)
    parser.add_argument("repeats", type=int)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    gradients = [torch.full((int(size),), float(dist.get_rank())) for size in args.sizes.read_text().split()]
    medians = {}
    for name, way in (("fused", Fused(gradients)), ("one by one", one_by_one), ("all in flight", all_in_flight)):
        times = []
        for _ in range(args.repeats + 1):
            dist.barrier()
            start = time.perf_counter()
            way(gradients)
            dist.barrier()
            times.append(time.perf_counter() - start)
        medians[name] = statistics.median(times[1:])
    print(json.dumps(medians))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
