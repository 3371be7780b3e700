"""Checks `device=` of the torch loader against the same batches on the CPU: check_loader.py DATA DEVICE."""

import sys

import torch

import shardfeed.torch


def main() -> None:
    data, device = sys.argv[1:]
    with shardfeed.serve(data) as server:
        loader = shardfeed.torch.Loader(server=server, batch_size=500, device=device)
        busy = torch.ones((8192, 8192) if device == "cuda" else (1, 1), device=device)
        sums = []
        for batch in loader:
            assert batch["image"].device.type == device
            assert loader.state_dict() == {"state": batch.state}
            # The device falls behind, so memory that is reused too soon gives a wrong sum.
            busy.mm(busy)
            sums.append(batch["image"].flatten(1).sum(1))
        expected = [batch["image"].flatten(1).sum(1) for batch in shardfeed.torch.Loader(server=server, batch_size=500)]
        assert torch.equal(torch.cat(sums).cpu(), torch.cat(expected))
        pinning = shardfeed.torch.Loader(server=server, transform=shardfeed.Batch.pin_memory)
        assert device != "cuda" or next(iter(pinning))["image"].is_pinned()


if __name__ == "__main__":
    main()
