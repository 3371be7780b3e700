"""Trains a small network on a folder with a subfolder for each class, and draws the classes equally often.

    python client/examples/train_pictures.py build/pictures --write-fashion    # makes train/ and test/ there first
    python client/examples/train_pictures.py build/pictures --through torchvision

The same transforms go to shardfeed's daemon or to torchvision's ImageFolder, so the two can be compared.
Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research).
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, WeightedRandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

import shardfeed.torch
from fashion_data import SOURCE, read_idx

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]

BATCH = 64
TO_NUMBERS = [transforms.ToTensor(), transforms.Normalize([0.3], [0.35])]
TRAINING = transforms.Compose(
    [transforms.RandomResizedCrop(28, scale=(0.8, 1)), transforms.RandomHorizontalFlip(), *TO_NUMBERS]
)
TESTING = transforms.Compose([transforms.Resize((28, 28)), *TO_NUMBERS])


def write_fashion(folder: Path) -> None:
    """For training, the first class has twenty times the pictures of the last."""
    for split, name, counts in ("train", "train", np.geomspace(2000, 100, 10)), ("test", "t10k", np.full(10, 300)):
        images, labels = (read_idx(SOURCE / f"{name}-{part}-ubyte.gz") for part in ("images-idx3", "labels-idx1"))
        for label, count in enumerate(counts):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            for number, image in enumerate(images[labels == label][: int(count)]):
                Image.fromarray(image).save(folder / split / str(label) / f"{number}.png")


def through_shardfeed(folder: Path, samples: int | None, seed: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """That many balanced and augmented samples; or with None, each picture once as it is."""
    with (
        shardfeed.serve(folder) as server,
        shardfeed.torch.Loader(
            server=server,
            batch_size=BATCH,
            seed=seed,
            image=TRAINING if samples else TESTING,
            balance="label" if samples else None,
            epoch_samples=samples,
        ) as loader,
    ):
        yield from ((batch["image"], batch["label"]) for batch in loader)


def through_torchvision(folder: Path, samples: int | None, seed: int) -> Batches:
    dataset = ImageFolder(folder, TRAINING if samples else TESTING)
    weights = (1 / np.bincount(dataset.targets))[dataset.targets].tolist()
    sampler = WeightedRandomSampler(weights, samples, generator=torch.manual_seed(seed)) if samples else None
    return DataLoader(dataset, BATCH, sampler=sampler)


def train(training: Batches, testing: Batches, classes: int, steps: int) -> float:
    layers = [nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(32 * 5 * 5, classes))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for images, labels in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return float(torch.cat([model(images).argmax(1) == labels for images, labels in testing]).float().mean())


def main() -> None:
    ways = {"shardfeed": through_shardfeed, "torchvision": through_torchvision}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="it holds train/ and test/")
    parser.add_argument("--write-fashion", action="store_true", help="from Debian's dataset-fashion-mnist")
    parser.add_argument("--through", choices=ways, default="shardfeed")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.write_fashion:
        write_fashion(args.folder)
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)
    load, classes = ways[args.through], sum(path.is_dir() for path in (args.folder / "train").iterdir())
    training = load(args.folder / "train", args.steps * BATCH, args.seed)
    share = train(training, load(args.folder / "test", None, args.seed), classes, args.steps)
    print(f"{share:.1%} of the test pictures are right")


if __name__ == "__main__":
    main()
