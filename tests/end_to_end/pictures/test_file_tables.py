"""Tables with a column that names files."""

import json
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drawings import write_folder
from harness import wait_until

NAMES = ["images/b.jpg", "images/a é.png", "top.jpg", "images/b.jpg", "images-2/deep/007.jpg"]
FILES = [*NAMES, "images/unnamed.jpg", "images/b.txt", "masks/a.png", "masks/b.png"]
ROWS = [{"label": number, "file_name": name, "caption": f"text {number}"} for number, name in enumerate(NAMES)]
CSV = "label,file_name,caption\n" + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS)


@pytest.fixture
def folder(lab):
    return write_folder(lab.folder / "set", {name: name.encode() for name in FILES})


def config(table, settings=""):
    return f'[dataset.default]\nfiles = "{table}"\nformat = "files"\n{settings}'


def encoded(names):
    return [name.encode() for name in names]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_each_row_gives_its_file_and_its_other_columns(lab, folder, name):
    (folder / "a.csv").write_text(CSV)
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    pq.write_table(pa.Table.from_pylist(ROWS), folder / "a.parquet", row_group_size=2)
    for _ in ("indexed", "cached"):
        daemon = lab.serve(folder / name, format="files")
        batch = daemon.everything()
        assert list(batch) == ["image", "path", "label", "caption"]
        assert batch["image"].tolist() == batch["path"].tolist() == encoded(NAMES)
        assert batch["label"].tolist() == list(range(5))
        assert batch["caption"].tolist() == encoded(row["caption"] for row in ROWS)
    for batch in daemon.pull(batch_size=2, where="label > 0", fields="image,path"):
        assert batch["image"].tolist() == batch["path"].tolist() == encoded(NAMES[i] for i in batch.ids)
    assert "caption" in lab.inspect(folder / name, format="files")


def test_names_as_people_write_them(lab, folder):
    typed = ["./top.jpg", "images\\b.jpg", f"{folder}/top.jpg", "images/b", " images-2//deep/007 "]
    (folder / "a.jsonl").write_text("".join(json.dumps({"image": name, "path": "own"}) + "\n" for name in typed))
    batch = lab.serve(folder / "a.jsonl", format="files").everything()
    assert batch["image"].tolist() == encoded([NAMES[2], NAMES[0], NAMES[2], NAMES[0], NAMES[4]])
    assert batch["table/path"].tolist() == [b"own"] * 5


def test_numbers_name_files_in_another_folder(lab, folder):
    write_folder(folder, {"labels/train.csv": b"id;kind\r\n007;cat\r\n"})
    assert "set 'file_folder'" in lab.refusal(config=config("set/labels/train.csv"))
    assert "no such folder" in lab.refusal(config=config("set/labels/train.csv", 'file_folder = "absent"'))
    batch = lab.serve(config=config("set/labels/train.csv", 'file_folder = "../images-2/deep"')).everything()
    assert (batch["image"].tolist(), batch["kind"].tolist()) == (encoded(NAMES[4:]), [b"cat"])


def test_two_columns_of_files_are_chosen_between_or_both_served(lab, folder):
    (folder / "a.csv").write_text("photo,mask\nimages/b.jpg,masks/b.png\ntop.jpg,masks/a.png\n")
    assert "'photo' and 'mask' names files; choose one with 'file_column'" in lab.refusal(config=config("set/a.csv"))
    assert "no column 'other'" in lab.refusal(config=config("set/a.csv", 'file_column = "other"'))
    fields = 'fields.image = { file_column = "photo" }\nfields.mask = { path = "image", file_column = "mask" }'
    batch = lab.serve(config=config("set/a.csv", fields)).everything()
    assert batch["image"].tolist() == [b"images/b.jpg", b"top.jpg"]
    assert batch["mask"].tolist() == [b"masks/b.png", b"masks/a.png"]


@pytest.mark.parametrize("name", ["images/absent.jpg", "../outside.jpg", "{lab}/outside.jpg", "images", "images/", ""])
def test_a_row_that_names_no_file_in_the_folder_is_named(lab, folder, name):
    (lab.folder / "outside.jpg").write_text("private")
    name = name.format(lab=lab.folder)
    (folder / "a.csv").write_text(f"{CSV}5,{name},text\n")
    assert f"a.csv: row 5: '{name}' is no file in {folder}/" in lab.refusal(folder / "a.csv", format="files")


@pytest.mark.parametrize("name", ["gone.jpg", "gone"])
def test_a_missing_pictures_caption_does_not_stand_in_for_it(lab, folder, name):
    write_folder(folder, {"gone.jpg.json": b"{}", "gone.txt": b"caption", "a.csv": f"{CSV}5,{name},text\n".encode()})
    assert f"row 5: '{name}'" in lab.refusal(folder / "a.csv", format="files")


def test_a_state_outlives_other_files_and_a_reload_takes_up_a_new_table(lab, folder):
    (folder / "a.csv").write_text(CSV)
    daemon = lab.serve(folder / "a.csv", format="files")
    before = daemon.pull(batch_size=2)
    write_folder(folder, {"checkpoint.pt": b"weights"})
    other = lab.serve(folder / "a.csv", format="files", cache_dir=lab.folder / "empty")
    assert other.pull(batch_size=2, resume=before[0].state) == before[1:]
    (folder / "a.csv").write_text(f"{CSV}5,images/unnamed.jpg,text\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.dataset()["schema"]["samples"] == "6", "it serves the new row")


def test_pictures_that_are_not_served_are_pointed_out(lab, folder):
    (folder / "a.csv").write_text(CSV)
    assert "a.csv is served, and not the pictures beside it" in lab.serve(folder).log
    assert "served by the folder" in lab.refusal(folder / "masks/*.png")
