"""Pictures for the tests, and what Pillow makes of them."""

import io
import os
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from harness import ROOT

CORPUS = Path(os.environ.get("SHARDFEED_FORMAT_CORPUS", ROOT.parent / "shared" / "format-corpus"))


def drawing(rng, height, width):
    """Smooth in places and sharp in others."""
    coarse = Image.fromarray(rng.integers(0, 256, (height // 9 + 2, width // 9 + 2, 3), dtype=np.uint8))
    values = np.array(coarse.resize((width, height), Image.BICUBIC))
    values[rng.random((height, width)) < 0.05] = 255
    return Image.fromarray(values)


def encoded(picture, kind="JPEG", **options):
    out = io.BytesIO()
    picture.save(out, kind, **options)
    return out.getvalue()


def opened(contents):
    return Image.open(io.BytesIO(contents)).convert("RGB")


def planes(picture):
    return np.asarray(picture).transpose(2, 0, 1)


def write_folder(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, contents in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return path


def unpadded(batch, name="image"):
    sizes = zip(batch[name], batch[f"{name}_lengths"], strict=True)
    return [values[..., :height, :width] for values, (height, width) in sizes]


def assert_near(served, expected, what=""):
    assert served.shape == expected.shape, what
    errors = np.abs(served.astype(int) - expected)
    assert errors.max() <= 2, what
    assert errors.mean() < 0.1, what
