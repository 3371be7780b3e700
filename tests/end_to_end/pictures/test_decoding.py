"""Pixels are Pillow's, and a picture that can't be decoded is named."""

import struct
import zlib

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from drawings import CORPUS, assert_near, drawing, encoded, opened, planes, unpadded, write_folder
from harness import assert_same, error_line, write

PUBLIC = sorted(path for kind in ("jpeg", "png", "webp") for path in (CORPUS / kind).glob("*/*"))
FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "nearest": Image.NEAREST}


def every_kind(rng):
    base = drawing(rng, 75, 101)
    grey, alpha = base.convert("L"), base.copy()
    alpha.putalpha(grey)
    deep = Image.fromarray(rng.integers(0, 600, (40, 30)).astype("uint16"))
    return [
        *(encoded(base, subsampling=kind, progressive=steps) for kind in (0, 1, 2) for steps in (False, True)),
        *(encoded(each) for each in (grey, base.convert("CMYK"), drawing(rng, 1, 1), drawing(rng, 300, 3))),
        encoded(base, restart_marker_rows=1),
        encoded(base)[:-2],  # Only the end mark is missing.
        *(encoded(each, "PNG") for each in (base, grey, alpha, deep, alpha.convert("LA"), base.convert("1"))),
        encoded(base.quantize(13), "PNG", transparency=2),
        encoded(base, "WEBP"),
        encoded(alpha, "WEBP", lossless=True),
        encoded(base, "WEBP", save_all=True, append_images=[base.rotate(90)]),
    ]


@pytest.fixture(params=["made", "public"])
def files(request, rng):
    if request.param == "made":
        return every_kind(rng)
    if not PUBLIC:
        pytest.skip("there is no folder of public files")
    return [path.read_bytes() for path in PUBLIC]


def serve_all(lab, files):
    """All are named .jpg, since their contents tell what they are."""
    return lab.serve(write_folder(lab.folder / "all", {f"{i:03}.jpg": each for i, each in enumerate(files)}))


def as_pillow_has_it(contents):
    return opened(contents if contents[:2] != b"\xff\xd8" else contents + b"\xff\xd9")


def test_whole_pictures_are_pillows(lab, files):
    batches = serve_all(lab, files).pull(image="image:decode", batch_size=1, shuffle="none")
    for batch, contents in zip(batches, files, strict=True):
        assert_near(unpadded(batch)[0], planes(as_pillow_has_it(contents)), batch.ids)


@pytest.mark.parametrize("name", FILTERS)
def test_a_resized_crop_is_pillows_for_its_box(lab, files, name):
    steps = f"image:random_resized_crop=56x67 scale=0.01..1 filter={name}, flip, box"
    pictures = [as_pillow_has_it(each) for each in files]
    for batch in serve_all(lab, files).pull(image=steps, batch_size=len(files), epochs=4):
        for sample, served, box in zip(batch.ids, batch["image"], batch["image_box"].tolist(), strict=True):
            top, left, height, width, is_flipped = box
            expected = pictures[sample].crop((left, top, left + width, top + height)).resize((67, 56), FILTERS[name])
            assert_near(served, planes(ImageOps.mirror(expected) if is_flipped else expected), (sample, box))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_only_the_step_orient_turns_a_picture_upright(lab, rng, kind):
    files = []
    for orientation in range(10):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(encoded(drawing(rng, 40, 57), kind, exif=exif))
    daemon = serve_all(lab, files)
    upright = [ImageOps.exif_transpose(Image.open(lab.folder / "all" / f"{i:03}.jpg")) for i in range(10)]
    assert {each.shape for each in unpadded(daemon.everything(image="image:decode"))} == {(3, 40, 57)}
    batch = daemon.everything(image="image:orient,random_crop=20x31,resize=13x17,box")
    for served, picture, (top, left, height, width, _) in zip(batch["image"], upright, batch["image_box"], strict=True):
        crop = picture.crop((left, top, left + width, top + height))
        assert_near(served, planes(crop.resize((17, 13), Image.BILINEAR)))


def test_pictures_come_from_any_field_of_bytes_or_pixels(lab, rng):
    pictures = [drawing(rng, 20, 30) for _ in range(6)]
    files, pixels = [encoded(each, "PNG") for each in pictures], np.stack(pictures)
    longest = max(map(len, files))
    padded = np.stack([np.frombuffer(each.ljust(longest, b"\0"), np.uint8) for each in files])
    arrays = {"padded": padded, "last": pixels, "first": pixels.transpose(0, 3, 1, 2), "grey": pixels[..., 0]}
    with h5py.File(write(lab.folder / "a.h5", **arrays), "a") as file:
        rows = file.create_dataset("rows", (6,), h5py.vlen_dtype(np.uint8))
        for i, each in enumerate(files):
            rows[i] = np.frombuffer(each, np.uint8)
    pq.write_table(pa.table({"image": [{"bytes": each, "path": "x"} for each in files]}), lab.folder / "a.parquet")
    expected = pixels.transpose(0, 3, 1, 2)[..., 5:15, 10:20]
    assert_same(
        lab.serve(lab.folder / "a.parquet").everything(image="image/bytes:center_crop=10")["image/bytes"], expected
    )

    daemon = lab.serve(lab.folder / "a.h5")
    names = [*arrays, "rows"]
    steps = [f"{name}:center_crop=10" for name in names]
    batch, windows = daemon.everything(image=steps), daemon.everything(image=steps, window=3)
    for name in names:
        own = expected[:, [0, 0, 0]] if name == "grey" else expected
        assert_same(batch[name], own)
        assert_same(windows[name], np.stack([own[i : i + 3] for i in range(4)]))
    assert_same(daemon.everything(fields="first", image="first:channels_last")["first"], pixels)
    cameras = lab.serve(write(lab.folder / "b.h5", image=padded.reshape(3, 2, -1)))
    assert_same(cameras.everything(slice="image=1", image="image:center_crop=10")["image"], expected[1::2])
    boxes = daemon.everything(image=[f"{name}:random_crop=5,box" for name in names], window=3)
    assert len({boxes[f"{name}_box"][:, frame].tobytes() for name in names for frame in range(3)}) == 1


def test_sources_that_store_pictures_differently_can_be_mixed(lab, rng):
    pictures = [drawing(rng, 20, 20 + i // 4 * 10) for i in range(8)]
    write(lab.folder / "a.h5", image=np.stack(pictures[:4]))
    write_folder(lab.folder / "b", {f"{i}.png": encoded(each, "PNG") for i, each in enumerate(pictures[4:])})
    daemon = lab.serve(config='[dataset.a]\nfiles = "a.h5"\n[dataset.b]\nfiles = "b"')
    (batch,) = daemon.pull(mix="a,b", image="image:center_crop=20,box", batch_size=8)
    assert sorted(batch.ids) == list(range(8))
    for sample, served in zip(batch.ids, batch["image"], strict=True):
        assert_same(served, planes(pictures[sample])[..., sample // 4 * 5 :][..., :20])
    assert "make them alike" in daemon.refusal(mix="a,b", image="image:decode")


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\1IDAT"


def test_a_picture_that_cannot_be_decoded_is_named_or_is_a_bad_sample(lab, rng):
    picture = drawing(rng, 90, 120)
    jpeg, steps, png = encoded(picture), encoded(picture, progressive=True), encoded(picture, "PNG")
    size = jpeg.index(b"\xff\xc0") + 5
    bad = {
        "Premature end": steps[: steps.rindex(b"\xff\xda")],
        "premature end": jpeg[: len(jpeg) // 2],
        "cut short": png[: len(png) // 2],
        "IDAT": png[:500] + bytes([png[500] ^ 1]) + png[501:],
        "WebP picture can't": encoded(picture, "WEBP")[:-40],
        "a GIF picture": encoded(picture, "GIF"),
        "not a JPEG": b"<html>404</html>",
        "empty": b"",
        "60,000 by 60,000": huge_png(),
        "65,000 by 65,000": jpeg[:size] + struct.pack(">HH", 65_000, 65_000) + jpeg[size + 4 :],
    }
    daemon = serve_all(lab, [*bad.values(), jpeg])
    for i, cause in enumerate(bad):
        line = daemon.refusal(image="image:resize=8x8", ids=i)
        assert f"{i:03}.jpg: field 'image'" in line
        assert cause in line
    assert "--max-bad-samples" in daemon.refusal(image="image:decode")
    (batch,) = daemon.pull(image="image:resize=8x8,box", batch_size=11, max_bad_samples=10)
    assert (batch.valid, batch.ids[0]) == (1, 10)
    assert_near(batch["image"][0], planes(opened(jpeg).resize((8, 8), Image.BILINEAR)))
    blank = daemon.pull(image="image:decode,box", batch_size=2, max_bad_samples=10, shuffle="none")[0]
    assert (blank.valid, blank["image"].any(), blank["image_lengths"].any()) == (0, False, False)


def test_a_picture_that_would_not_fit_in_memory_is_refused(lab):
    folder = write_folder(lab.folder / "big", {"a.png": encoded(Image.new("1", (12_000, 12_000)), "PNG")})
    daemon = lab.serve(folder, memory="64M")
    assert "a.png: field 'image': decoding it takes" in daemon.refusal(image="image:resize=8x8")
    assert daemon.pull(image="image:resize=8x8", max_bad_samples=1)[0].valid == 0
    assert daemon.peak_memory() < (64 + 150) << 20


def test_a_preview_shows_each_samples_pictures_side_by_side(lab, rng):
    pixels = np.stack([drawing(rng, 20, 30) for _ in range(4)])
    daemon = lab.serve(write(lab.folder / "a.h5", image=pixels, seg=pixels[..., 0] // 128))
    steps = ["image:flip p=1,normalize=imagenet,channels_last", "seg:mask"]
    options = {"image": steps, "cast": "image=float16", "pad": "flat", "batch_size": 4, "shuffle": "none"}
    assert daemon.command("pull", "default", preview=lab.folder / "sheet.png", **options).returncode == 0
    sheet = np.asarray(Image.open(lab.folder / "sheet.png"))
    assert sheet.shape == (2 * 22 - 2, 4 * 32 - 2, 3)
    assert_same(sheet[22:, 64:94], pixels[3, :, ::-1])
    assert_same(sheet[22:, 96:].any(axis=2), pixels[3, ..., 0] >= 128)
    assert "--image" in error_line(daemon.command("pull", "default", preview=lab.folder / "none.png"))
    assert "no/a.png" in error_line(daemon.command("pull", "default", preview=lab.folder / "no/a.png", **options))
