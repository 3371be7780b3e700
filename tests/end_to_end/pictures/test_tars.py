"""Tars give what webdataset gives."""

import json
import tarfile

import pytest
from webdataset.tariterators import group_by_keys, tar_file_expander

from drawings import CORPUS, write_folder, write_tar
from harness import valid_ids

LONG = "é" * 70 + "/" + "d.e/" * 30


def samples_in(path):
    with path.open("rb") as stream:
        return list(group_by_keys(tar_file_expander([{"url": str(path), "stream": stream}])))


def assert_equals_webdataset(lab, path):
    samples = samples_in(path)
    endings = sorted({name for sample in samples for name in sample if not name.startswith("__")})
    fields = "".join(f'fields."{name}" = {{ default = "none", dtype = "bytes" }}\n' for name in endings)
    batch = lab.serve(config=f'[dataset.default]\nfiles = "{path}"\nfields.key = {{}}\n{fields}').everything()
    assert [key.decode() for key in batch["key"]] == [sample["__key__"] for sample in samples]
    for name in endings:
        assert batch[name].tolist() == [sample.get(name, b"none") for sample in samples]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("webdataset/*/*")), ids=lambda path: path.name)
def test_public_tars(lab, path):
    assert_equals_webdataset(lab, path)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.xz"])
def test_random_tars(lab, rng, form, ending):
    folders = ["", "./", "PAR1/", "a.b/" * 30 if form == tarfile.USTAR_FORMAT else LONG]
    members = [
        (f"{folders[i % 4]}{i % 7}.{name}", rng.bytes(rng.choice([0, 1, 511, 512, 513, 20_000])))
        for i in range(2, 40)
        for name in rng.permutation(["JPG", "seg.png", "txt", "json"])[: rng.integers(1, 5)]
    ]
    path = write_tar(lab.folder / f"a.{ending}", members, "w:" + ending[4:], format=form)
    assert_equals_webdataset(lab, path)


def shard(numbers, **changes):
    members = {}
    for i in numbers:
        facts = {"width": i, "box": [i, 0.5], "by": {"name": f"é{i}"}, "error": None}
        members |= {f"{i}.jpg": b"\0%d" % i, f"{i}.cls": b"%02d\n" % i, f"{i}.txt": b"%d" % i}
        members[f"{i}.json"] = json.dumps(facts, indent=2).encode()
    return {name: contents for name, contents in (members | changes).items() if contents is not None}


def test_a_folder_of_tars_needs_no_configuration(lab):
    (lab.folder / "set").mkdir()
    (lab.folder / "set" / "_info.json").write_text('{"splits": 1}')
    write_tar(lab.folder / "set" / "0.tar", shard(range(5)))
    write_tar(lab.folder / "set" / "1.tar", {})
    write_tar(lab.folder / "set" / "2.tgz", shard(range(5, 9)), "w:gz")
    for _ in ("indexed", "from the cache"):
        daemon = lab.serve(lab.folder / "set")
        batch = daemon.everything()
        assert list(batch) == ["key", "jpg", "cls", "txt", "json/width", "json/box", "json/box_lengths", "json/by/name"]
        assert batch["cls"].tolist() == batch["json/width"].tolist() == list(range(9))
        assert (batch["json/box"][8].tolist(), batch["json/by/name"][8].decode()) == ([8, 0.5], "é8")
        assert [batch.json["fields"][name]["dtype"] for name in ("key", "jpg", "txt")] == ["str", "bytes", "str"]
    assert json.loads(lab.serve(lab.folder / "set", fields="json").everything()["json"][3])["width"] == 3
    assert daemon.everything(where="`json/width` > 6 or cls == 1").ids == [1, 7, 8]
    assert sorted(valid_ids(daemon.pull(shuffle="shard", batch_size=2))) == list(range(9))
    assert "json/width" in lab.inspect(lab.folder / "set")


def test_a_missing_member_takes_a_default_or_is_an_error(lab):
    path = write_tar(lab.folder / "a.tar", shard(range(4), **{"2.cls": None, "3.json": b'{"width": 3'}))
    daemon = lab.serve(path)
    assert "a.tar: sample '2': 'cls' has no value" in daemon.refusal()
    assert "sample '3': 'json/width' has no value" in daemon.refusal(fields="json/width")
    assert len(daemon.everything(fields="jpg").ids) == 4
    config = '[dataset.default]\nfiles = "a.tar"\nfields.cls = { default = -1 }\nfields."json/width" = { default = 0 }'
    batch = lab.serve(config=config).everything()
    assert (batch["cls"].tolist(), batch["json/width"].tolist()) == ([0, 1, -1, 3], [0, 1, 2, 0])


def test_members_of_no_sample_are_told_of(lab):
    path = write_tar(lab.folder / "a.tar", [("README", b""), ("x/1.jpg", b"1"), ("x/._1.jpg", b""), ("x/1.cls", b"1")])
    daemon = lab.serve(path)
    assert daemon.everything()["key"].tolist() == [b"x/1"]
    assert "2 members of no sample, such as 'README'" in daemon.log


def test_a_tar_that_is_damaged_or_cut_short_is_named(lab):
    path = lab.folder / "a.tar"
    sound = write_tar(path, shard(range(3)), format=tarfile.GNU_FORMAT).read_bytes()
    for contents, cause in [
        (sound[:4096], "cut short"),
        (sound[:4700], "cut short"),
        (sound[:1030] + b"x" + sound[1031:], "the header at byte 1,024 is damaged"),
        (sound[:4096] + bytes(4096) + sound[8192:], "after the zeros at byte 4,096"),
        (sound + sound, "if tars were joined"),
        (sound[:4096] + bytes(2 << 20), "all zeros from byte 4,096"),
        (b"", "not a tar"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (write_tar(path, [("1.jpg", b""), ("1.JPG", b"")]).read_bytes(), "'1.JPG' twice"),
    ]:
        path.write_bytes(contents)
        assert cause in lab.refusal(path)


def test_an_archive_beside_what_was_unpacked_from_it_is_not_the_data(lab):
    (lab.folder / "set").mkdir()
    (lab.folder / "set" / "train.txt").write_text("one\ntwo\n")
    write_tar(lab.folder / "set" / "all.tgz", {"train.txt": b"one\ntwo\n"}, "w:gz")
    assert lab.serve(lab.folder / "set").everything()["text"].tolist() == [b"one", b"two"]
    pictures = {"cat/1.jpg": b"", "dog/1.jpg": b""}
    write_tar(write_folder(lab.folder / "classes", pictures) / "all.tar", pictures)
    assert lab.serve(lab.folder / "classes").everything()["label"].tolist() == [0, 1]
