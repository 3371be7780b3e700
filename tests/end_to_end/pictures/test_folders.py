"""Folders in which each file is a sample."""

import os
import signal

from torchvision.datasets import ImageFolder

import shardfeed
from drawings import write_folder
from harness import valid_ids, wait_until

NAMES = [
    "b/1.jpg",
    "b/10.JPEG",
    "b/2.png",
    "b/deep/0.jpg",
    "B/x.webp",
    "a10/x.jpg",
    "a2/é x.jpg",
    "a/x.jpg",
    "a b/x.jpg",
]


def folder_of(lab, names):
    """Each file holds its own name, and all have long been at rest."""
    folder = write_folder(lab.folder / "set", {name: name.encode() for name in names})
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (1e9, 1e9))
    return folder


def reload(daemon, samples):
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: int(daemon.dataset()["schema"]["samples"]) == samples, f"it serves {samples} samples")


def test_labels_are_imagefolders(lab):
    folder = folder_of(lab, [*NAMES, "b/notes.xml", "README.txt", "cover.jpg"])
    (folder / "linked").symlink_to("a")
    theirs = ImageFolder(folder)
    write_folder(folder, {"b/._1.jpg": b"", ".cache/a.jpg": b""})
    daemon = lab.serve(folder)
    batch = daemon.everything()
    assert [
        (str(folder / path.decode()), label) for path, label in zip(batch["path"], batch["label"], strict=True)
    ] == theirs.samples
    assert batch["image"].tolist() == [(folder / path.decode()).read_bytes() for path in batch["path"]]
    assert list(shardfeed.Dataset(server=daemon.address).schema.fields["label"].attributes["labels"]) == theirs.classes
    assert "it leaves out 3 files, such as 'README.txt'" in daemon.log
    assert "label" in lab.inspect(folder)


def test_a_flat_folder_has_no_labels(lab):
    batch = lab.serve(folder_of(lab, ["2.jpg", "1.jpg", "thumbs/1.jpg", "thumbs/2.jpg"])).everything(sources=True)
    assert "label" not in batch
    assert batch["image"].tolist() == batch["path"].tolist() == batch["source_object"].tolist() == [b"1.jpg", b"2.jpg"]


def test_other_files_are_samples_only_if_the_format_is_named(lab):
    folder = folder_of(lab, ["yes/1.wav", "no/1.wav"])
    assert "to files" in lab.refusal(folder)
    assert lab.serve(folder, format="files").everything()["data"].tolist() == [b"no/1.wav", b"yes/1.wav"]
    assert "takes folders" in lab.refusal(folder / "no/1.wav", format="files")


def test_a_picture_beside_folders_of_data_is_not_the_data(lab):
    assert "with a glob" in lab.refusal(folder_of(lab, ["logo.png", "data/a.parquet", "data/b.parquet"]))


def test_splits_that_are_taken_for_classes_are_warned_of(lab):
    assert "if they are splits" in lab.serve(folder_of(lab, ["train/cat/1.jpg", "val/cat/1.jpg"])).log


def test_a_link_that_goes_round_is_named(lab):
    folder = folder_of(lab, NAMES)
    (folder / "a" / "self.jpg").symlink_to("self.jpg")
    assert "'a/self.jpg'" in lab.serve(folder).command("pull", "default", max_bad_samples=1).stderr
    (folder / "a" / "up").symlink_to("..")
    assert "goes round" in lab.refusal(folder)


def test_a_changed_file_is_found_when_it_is_read_and_a_reload_takes_it_up(lab):
    folder = folder_of(lab, NAMES)
    daemon = lab.serve(folder)
    (folder / "b/1.jpg").write_bytes(b"longer than it was")
    assert "b/1.jpg: the file changed" in daemon.refusal()
    assert len(valid_ids(daemon.pull(max_bad_samples=1))) == len(NAMES) - 1
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.command("pull", "default").returncode == 0, "it serves the file as it is now")
    assert b"longer than it was" in daemon.everything()["image"].tolist()
    (folder / "a/x.jpg").unlink()
    assert "a/x.jpg: the file was removed" in daemon.refusal()


def test_files_that_were_rewritten_between_starts_are_served_as_they_are_now(lab):
    folder = folder_of(lab, NAMES)
    assert lab.serve(folder).stop() == 0
    write_folder(folder, dict.fromkeys(NAMES, b"new"))  # No folder's time changes.
    assert set(lab.serve(folder).everything()["image"]) == {b"new"}


def test_a_run_and_its_splits_stay_put_when_files_are_added(lab):
    folder = folder_of(lab, [f"{i % 3}/{i}.jpg" for i in range(60)])
    config = '[dataset.default]\nfiles = "set"\nsubsets.valid = { share = 0.3 }'
    daemon = lab.serve(config=config)
    before, valid = daemon.pull(batch_size=8), set(daemon.everything(subset="valid")["path"])
    write_folder(folder, {"0/0a.jpg": b"", "00/new.jpg": b""})
    reload(daemon, 62)
    for each in (daemon, lab.serve(config=config)):
        assert each.pull(batch_size=8, resume=before[2].state) == before[3:]
        assert set(each.everything(subset="valid")["path"]) - {b"0/0a.jpg", b"00/new.jpg"} == valid
