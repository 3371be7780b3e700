"""The steps mean what torchvision's do, and their random choices are part of the order."""

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from torchvision.transforms import v2

import shardfeed
import shardfeed.torch
from drawings import assert_near, drawing, encoded, planes, unpadded, write_folder, write_tar
from harness import Lab, assert_same, write

SIZES = [(48, 64), (64, 48), (37, 37), (21, 90), (33, 34), (120, 51)]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PICTURES = [drawing(np.random.default_rng(i), *size) for i, size in enumerate(SIZES)]
AUGMENTED = "image:random_resized_crop=8,flip,box"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("steps"))
    files = {f"{i // 5}/{i}.png": encoded(each, "PNG") for i, each in enumerate(PICTURES)}
    yield lab.serve(write_folder(lab.folder / "pictures", files))
    lab.close()


def first_batch(daemon, **options):
    with shardfeed.torch.Loader(server=daemon.address, batch_size=len(SIZES), shuffle=False, **options) as loader:
        return next(iter(loader))


@pytest.mark.parametrize("kit", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    "make",
    [
        lambda t: [t.Resize(30), t.CenterCrop(25)],
        lambda t: [t.Resize((71, 19), v1.InterpolationMode.BICUBIC), t.RandomHorizontalFlip(1)],
        lambda t: [t.RandomHorizontalFlip(1), t.Resize(30, max_size=45)],
        lambda t: [t.Resize(77, v1.InterpolationMode.NEAREST), t.RandomHorizontalFlip(0)],
        lambda t: [t.CenterCrop((40, 51))],
        lambda t: [t.CenterCrop(20), t.Resize(50), t.CenterCrop((9, 60))],
        lambda t: [t.RandomResizedCrop(16, scale=(4, 5), ratio=(0.9, 1.2))],  # No try succeeds.
    ],
)
def test_a_compose_gives_what_torchvision_does(daemon, kit, make):
    steps = kit.Compose([*make(kit), kit.PILToTensor()])
    batch = first_batch(daemon, image=steps)
    for served, picture in zip(unpadded(batch) if "image_lengths" in batch else batch["image"], PICTURES, strict=True):
        assert_near(served.numpy(), steps(picture).numpy())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_normalised_values_have_torchvisions_bits(daemon, dtype):
    scaled = v1.Compose([v1.CenterCrop(20), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    expected = torch.stack([scaled(each) for each in PICTURES]).to(dtype)
    served = first_batch(daemon, image={"image": [scaled, v2.ToDtype(dtype)]})["image"]
    assert served.dtype == dtype
    assert torch.equal(served, expected)
    last = first_batch(daemon, image="center_crop=20,normalize=imagenet,channels_last", cast={"image": dtype})
    assert torch.equal(last["image"], expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("kit", [v1, v2], ids=["v1", "v2"])
def test_a_random_crop_is_padded_as_torchvision_pads(daemon, kit, mode):
    steps = [kit.RandomCrop(30, padding=(3, 5, 7, 9), padding_mode=mode, fill=(1, 2, 3)), "box"]
    batch = first_batch(daemon, image=steps, seed=4)
    assert batch["image_box"][:, :2].min() < 0
    tight = first_batch(daemon, image=[kit.CenterCrop(20), kit.RandomCrop((34, 30), padding=(3, 5, 7, 9)), "box"])
    assert tight["image_box"][0].tolist() == [14 - 5, 22 - 3, 34, 30, 0]
    for served, picture, (top, left, *_) in zip(batch["image"], PICTURES, batch["image_box"].tolist(), strict=True):
        padded = v1.Pad((3, 5, 7, 9), (1, 2, 3), mode)(picture)
        assert_same(served.numpy(), planes(padded)[:, top + 5 : top + 35, left + 3 : left + 33])


@pytest.mark.parametrize(
    ("steps", "theirs"),
    [
        ("random_resized_crop=4", lambda image: v1.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3))),
        ("random_crop=30x20", lambda image: v1.RandomCrop.get_params(image, (30, 20))),
    ],
)
def test_boxes_are_spread_as_torchvisions_are(lab, steps, theirs):
    count = 8000
    daemon = lab.serve(write(lab.folder / "a.h5", image=np.zeros((count, 36, 60), "uint8")))
    ours = daemon.everything(image=f"image:{steps},flip p=0.3,resize=1x1,box")["image_box"]
    torch.manual_seed(0)
    expected = np.array([theirs(torch.empty(1, 36, 60)) for _ in range(count)])
    for measure in [
        *(lambda b, i=i: b[:, i] for i in range(4)),
        lambda b: b[:, 2] * b[:, 3],
        lambda b: b[:, 2] / b[:, 3],
    ]:
        a, b = np.sort(measure(ours)), np.sort(measure(expected))
        # Kolmogorov and Smirnov's bound for one chance in a thousand.
        assert np.abs(np.searchsorted(a, b, "right") - np.searchsorted(b, b, "right")).max() < 1.95 * (2 * count) ** 0.5
    assert abs(ours[:, 4].mean() - 0.3) < 0.02
    assert abs(np.corrcoef(ours[:, 1], ours[:, 4])[0, 1]) < 0.05


@pytest.mark.parametrize("order", [{}, {"balance": "label", "epoch_samples": 24}], ids=["plain", "balanced"])
def test_pixels_are_the_same_on_any_world_size_and_thread_count_and_after_a_resume(lab, daemon, order):
    def pictures(batches):
        return sorted((b.epoch, b.ids[i], b["image"][i].tobytes()) for b in batches for i in range(b.valid))

    options = {"image": AUGMENTED, "seed": 5, **order}
    whole = daemon.pull(batch_size=2, epochs=2, **options)
    assert len(set(pictures(whole))) == len(pictures(whole))
    other = lab.serve(daemon.lab.folder / "pictures", threads=7)
    ranks = [
        other.pull(batch_size=1, epochs=2, rank=r, world_size=3, resume=whole[0].state, **options) for r in range(3)
    ]
    assert pictures([whole[0], *ranks[0], *ranks[1], *ranks[2]]) == pictures(whole)
    assert not set(pictures(daemon.pull(batch_size=2, **{**options, "seed": 6}))) & set(pictures(whole))


def test_golden_boxes(daemon):
    boxes = [
        [3, 24, 41, 33, 1], [9, 3, 38, 44, 1], [4, 3, 32, 34, 1],
        [0, 62, 21, 26, 1], [3, 12, 18, 20, 0], [47, 16, 44, 35, 0],
    ]  # fmt: skip
    assert daemon.everything(image=AUGMENTED, seed=1)["image_box"].tolist() == boxes


def test_pictures_that_are_fetched_by_index_get_new_crops(daemon):
    dataset = shardfeed.Dataset(server=daemon.address, image=[AUGMENTED])
    assert len({dataset[0]["image_box"].tobytes() for _ in range(8)}) > 1


def test_a_mask_keeps_its_values_and_shares_its_pictures_crop(lab, rng):
    classes = Image.fromarray(rng.choice(np.array([0, 3, 255], "uint8"), (48, 64)))
    palette = classes.copy()
    palette.putpalette(rng.bytes(768))
    members = {"png": PICTURES[0], "a.png": classes, "b.png": palette}
    files = {f"{i}.{ending}": encoded(each, "PNG") for i in range(8) for ending, each in members.items()}
    daemon = lab.serve(write_tar(lab.folder / "a.tar", files))
    steps = "random_resized_crop=40,flip"
    batch = daemon.everything(
        image=[f"png:{steps},box", f"a.png:mask,{steps}", f"b.png:{steps},mask"], cast="b.png=int64"
    )
    assert_same(batch["b.png"], batch["a.png"].astype("int64"))
    for served, (top, left, height, width, is_flipped) in zip(batch["a.png"], batch["png_box"].tolist(), strict=True):
        expected = np.asarray(classes.crop((left, top, left + width, top + height)).resize((40, 40), Image.NEAREST))
        assert_same(served, expected[None, :, :: -1 if is_flipped else 1])
    assert "it has colours" in daemon.refusal(image="png:mask")


def test_pictures_of_differing_sizes_are_padded(daemon):
    batch = daemon.everything(image="image:decode", pad="image:multiple=32,value=7,side=left")
    assert (batch["image"].shape, batch["image_lengths"].tolist()) == ((6, 3, 128, 96), [list(s) for s in SIZES])
    assert_same(batch["image"][0, :, -48:, -64:], planes(PICTURES[0]))
    assert set(batch["image"][0, :, :-48].flat) == set(batch["image"][0, ..., :-64].flat) == {7}
    assert "more than the padding's length" in daemon.refusal(
        image="image:decode", pad="image:length=100", batch_size=6
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": "flip"}, "FIELD:STEP"),
        ({"image": "image:blur"}, "'blur' is not a step"),
        ({"image": "image:resize"}, "it has no size"),
        ({"image": "image:resize=0"}, "from 1 to 16384"),
        ({"image": "image:resize=20,20"}, "'20' is not a step"),
        ({"image": "image:resize=20 flip"}, "put commas between steps"),
        ({"image": "image:flip=0.5"}, "takes no value"),
        ({"image": "image:flip p=nan"}, "from 0 to 1"),
        ({"image": "image:random_resized_crop=8 scale=1..0.5"}, "backwards"),
        ({"image": "image:normalize,flip"}, "put that last"),
        ({"image": "image:flip,orient"}, "put it first"),
        ({"image": "image:random_crop=30", "batch_size": 6}, "pad_if_needed"),
        ({"image": "image:resize=8x8,random_crop=9"}, "pad_if_needed"),
        ({"image": "image:normalize", "cast": "image=uint8"}, "remove the cast"),
        ({"image": "image:decode", "cast": "image=int8"}, "wider type"),
        ({"image": "image:" + "flip," * 40}, "over 32 steps"),
        ({"image": "label:decode"}, "it holds int64"),
    ],
)
def test_a_mistake_is_named(daemon, options, cause):
    assert cause in daemon.refusal(**options)


class OwnResize(v1.Resize):
    pass


@pytest.mark.parametrize(
    "step",
    [
        v2.ColorJitter(0.4),
        v1.Resize(8, antialias=False),
        v1.Resize(8, Image.LANCZOS),
        OwnResize(8),
        v2.Resize(8, v1.InterpolationMode.NEAREST),
        v2.Normalize(MEAN, STD),
    ],
    ids=lambda step: type(step).__name__,
)
def test_any_other_step_is_refused_by_name(step):
    with pytest.raises(shardfeed.InvalidArgumentError, match=f"{type(step).__name__} .*transform="):
        shardfeed.Loader(image=v2.Compose([v2.ToImage(), step]))


def test_seeded_makes_torchvision_repeat_on_several_threads(daemon):
    steps = v2.Compose([v2.RandAugment(), v2.ColorJitter(0.4), v2.RandomErasing(), v2.GaussianNoise()])

    def augment(batch):
        for picture, seed in zip(batch["image"], batch.seeds, strict=True):
            with shardfeed.torch.seeded(seed):
                picture.copy_(steps(picture))
        return batch

    def run(threads):
        options = {"image": "resize=16x16", "transform": augment, "transform_threads": threads, "epochs": 20}
        with shardfeed.torch.Loader(server=daemon.address, batch_size=2, **options) as loader:
            return [picture.numpy().tobytes() for batch in loader for picture in batch["image"]]

    before = torch.get_rng_state()
    pictures = run(1)
    assert len(set(pictures)) == 120
    assert run(4) == pictures
    assert torch.equal(torch.get_rng_state(), before)
