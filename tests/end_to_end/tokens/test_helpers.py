"""The processes that tokenise."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import shardfeed
from harness import BUILD, ROOT, SERVER, Daemon, children_of, need_program, succeed, words
from texts import conversations, documents, plain_ids, rows_of, train_pieces, write_lines

TEXTS = documents(50)


@pytest.fixture
def data(lab):
    return write_lines(lab.folder / "a.jsonl", text=TEXTS, messages=conversations(50))


def start(lab, program, python, *paths, **options):
    command = words(program, *paths, listen="127.0.0.1:0", cache_dir="", **options)
    with (lab.folder / "log").open("w") as log:
        return Daemon(
            lab.start(command, {"SHARDFEED_PYTHON": str(python)}, log), lab.folder / "log", lab
        ).wait_until_ready()


def helpers_of(daemon):
    return [
        each for each in children_of(daemon.process.pid) if b"helper.py" in Path(f"/proc/{each}/cmdline").read_bytes()
    ]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["crash", "hang"])
def test_a_helper_that_fails_is_replaced(lab, small, data, how):
    daemon = lab.serve(data, tokenizer=small.folder)
    daemon.everything(tokenize="text")
    failed = helpers_of(daemon)
    assert failed
    for helper in failed:
        os.kill(helper, how)
    assert rows_of(daemon.everything(tokenize="text", special_tokens="text"), "text") == small(TEXTS).input_ids
    assert set(helpers_of(daemon)) - set(failed)


def test_a_template_that_never_ends_is_stopped_and_named(lab, small):
    (lab.folder / "chat.jinja").write_text(
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    )
    data = write_lines(lab.folder / "a.jsonl", text=TEXTS[:1], messages=conversations(1))
    daemon = lab.serve(data, config=f'tokenizer.default = {{ from = "{small.folder}", chat_template = "chat.jinja" }}')
    assert "helper" in daemon.refusal(chat="messages")
    assert rows_of(daemon.everything(tokenize="text"), "text") == plain_ids(small, TEXTS[:1])


def test_without_python_the_error_says_what_to_install(lab, small, data):
    nowhere = {"PATH": str(lab.folder)}
    assert "install python3" in lab.refusal(data, tokenizer=small.folder, env=nowhere).lower()
    assert len(lab.serve(data, env=nowhere).everything().ids) == 50


def test_without_the_private_copy_the_environments_library_serves_with_a_warning(lab, small, data):
    own = lab.serve(data, tokenizer=small.folder, env={"SHARDFEED_PYTHON": sys.executable})
    assert "warning" not in own.log
    prefix = lab.folder / "prefix"
    shutil.copytree(SERVER.parents[1] / "lib/shardfeed", prefix / "lib/shardfeed", ignore=lambda *_: ["packages"])
    (prefix / "bin").mkdir()
    other = start(lab, shutil.copy(SERVER, prefix / "bin"), sys.executable, data, tokenizer=small.folder)
    assert "environment's tokenizers 0." in other.log
    assert "environment's tokenizers 0." in other.command("pull", "default", tokenize="text").stderr
    for view in ({"tokenize": "text", "special_tokens": "text", "pad": "truncate=9"}, {"chat": "messages"}):
        assert other.everything(**view).json["fields"] == own.everything(**view).json["fields"]
    assert "same tokenizers" in own.refusal(server=f"{own.address},{other.address}", tokenize="text")


def from_the_wheel(_):
    return Path(shardfeed.__file__).with_name("bin") / SERVER.name


def from_the_debian_package(folder):
    need_program("dpkg-shlibdeps")
    package = succeed(ROOT / "deploy/debian/build.sh", BUILD / "bin", folder).strip()
    succeed("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr/bin" / SERVER.name


@pytest.mark.parametrize("program", [from_the_wheel, from_the_debian_package])
def test_each_package_brings_both_helpers_and_the_private_library(lab, small, data, program):
    pieces = train_pieces(lab.folder / "pieces.model")
    (lab.folder / "c.toml").write_text('tokenizer.pieces.from = "pieces.model"')
    python = lab.folder / "python"  # One that has no packages at all.
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    daemon = start(lab, program(lab.folder), python, data, config=lab.folder / "c.toml", tokenizer=small.folder)
    assert rows_of(daemon.everything(tokenize="text"), "text") == plain_ids(small, TEXTS)
    assert rows_of(daemon.everything(tokenize="text=pieces"), "text") == pieces.encode(TEXTS)
    assert daemon.everything(chat="messages")["messages_assistant_mask"].any()
    assert "warning" not in daemon.log
