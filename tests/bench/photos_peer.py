"""Feeds the consumer random resized crops from tars of JPEGs, as uint8, with a worker or thread for each core."""

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import consumer

BATCH, SIDE = 64, 224
WORKERS = len(os.sched_getaffinity(0))


def through_webdataset(tars: list[str], prepare: Callable[[bytes], Any]) -> Iterator[consumer.Batch]:
    import webdataset
    from torch.utils.data import DataLoader

    samples = webdataset.WebDataset(tars, shardshuffle=len(tars)).shuffle(256)
    ready = samples.map(lambda sample: {"jpg": prepare(sample["jpg"]), "cls": int(sample["cls"])})
    return consumer.endless(DataLoader(ready, batch_size=BATCH, num_workers=WORKERS, persistent_workers=True))


def pillow(tars: list[str]) -> Iterator[consumer.Batch]:
    from PIL import Image
    from torchvision.transforms import Compose, PILToTensor, RandomHorizontalFlip, RandomResizedCrop

    steps = Compose([RandomResizedCrop(SIDE), RandomHorizontalFlip(), PILToTensor()])
    return through_webdataset(tars, lambda jpeg: steps(Image.open(io.BytesIO(jpeg)).convert("RGB")))


def tuned(tars: list[str]) -> Iterator[consumer.Batch]:
    import torch
    from torchvision.io import decode_jpeg
    from torchvision.transforms.v2 import Compose, RandomHorizontalFlip, RandomResizedCrop

    def prepare(jpeg: bytes) -> Any:
        return steps(decode_jpeg(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)))

    steps = Compose([RandomResizedCrop(SIDE), RandomHorizontalFlip()])
    return through_webdataset(tars, prepare)


class InPlace:
    """Stands for a tensor, so that DALI is not charged for a copy."""

    def __init__(self, pictures: Any) -> None:
        self._pictures = pictures

    def numpy(self) -> Any:
        import numpy as np

        return np.asarray(self._pictures.as_tensor())


def dali(tars: list[str]) -> Iterator[consumer.Batch]:
    from nvidia.dali import Pipeline, fn

    with Pipeline(BATCH, WORKERS, device_id=None, seed=0) as pipeline:
        files, labels = fn.readers.webdataset(paths=tars, ext=["jpg", "cls"], random_shuffle=True)
        crops = fn.resize(fn.decoders.image_random_crop(files, device="cpu"), size=[SIDE, SIDE])
        pipeline.set_outputs(fn.flip(crops, horizontal=fn.random.coin_flip()), labels)
    while True:
        yield {"jpg": InPlace(pipeline.run()[0])}


def main() -> None:
    ways = {"pillow": pillow, "torchvision": tuned, "dali": dali}
    parser = consumer.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--way", choices=ways, required=True)
    args = parser.parse_args()
    consumer.consume(ways[args.way]([str(path) for path in sorted(args.folder.glob("*.tar"))]), args)


if __name__ == "__main__":
    main()
