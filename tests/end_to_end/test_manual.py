"""The manual's links and commands, and what keeps the code readable."""

import importlib
import inspect
import os
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

import guide_data
from harness import ROOT, need_program, succeed, write
from service.site_kit import Host

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_index_has_every_page():
    broken, indexed = [], set()
    for page in PAGES:
        for link in re.findall(r"\]\(((?!https?:)[^)]+)\)", re.sub("`[^`]*`", "", prose(page))):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
            if page.name == "README.md":
                indexed.add(target)
    assert broken == []
    assert set(PAGES[1:]) <= indexed


def run_blocks(lab, page):
    """With the installed wheel, on a network of their own. A block of text is part of the output before it."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"PATH": path, "XDG_CACHE_HOME": str(lab.cache), "GLOO_SOCKET_IFNAME": "lo"}
    variables |= {"HOME": str(lab.folder), "HF_HUB_OFFLINE": "1"}
    host, said, commands = Host(lab, "127.0.0.1 localhost\n"), "", 0
    for kind, text in BLOCK.findall(page.read_text()):
        if kind in ("python", "toml", "cpp", "cmake"):  # Its first line is a comment with its name.
            (lab.folder / text.split()[1]).write_text(text)
        elif kind == "text":
            assert text in said
        elif kind == "sh":
            lines = [line for line in text.splitlines() if not re.search(r"\./dev|export PATH|pip install", line)]
            script = "\n".join([f"cd {lab.folder}", "trap 'jobs -p | xargs -r kill || true' EXIT", *lines])
            said = succeed(*host.enter, "bash", "-ec", script, env=variables)
            commands += len(lines)
    return commands


def test_the_tutorial(lab):
    assert run_blocks(lab, ROOT / "docs/tutorial.md") >= 10


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide(lab, rng, page):
    getattr(guide_data, page.stem)(lab.folder, rng)
    assert run_blocks(lab, page) > 0
    assert "text" in dict(BLOCK.findall(page.read_text()))


def test_the_readmes_commands(lab, rng):
    need_program("grpcurl")
    write(lab.folder / "data/a.h5", image=rng.integers(0, 9, (1000, 4)))
    assert run_blocks(lab, ROOT / "README.md") >= 5


def test_the_readmes_loop_trains_on_every_sample_in_each_epoch(lab, rng):
    write(lab.folder / "data/a.h5", image=rng.random((128, 4), "float32"), label=rng.integers(0, 3, 128))
    change = dict(BLOCK.findall(PAGES[0].read_text()))["diff"]
    lines = ["import os, torch", f"os.chdir({str(lab.folder)!r})", "model = torch.nn.Linear(4, 3)"]
    lines += ["criterion = torch.nn.CrossEntropyLoss()", *re.findall(r"^[+ ](.*)", change, re.MULTILINE)]
    lines += ["        print(epoch, batch.epoch, batch.valid, loss.isfinite().item())"]
    said = succeed(sys.executable, "-c", "\n".join(lines), env={"XDG_CACHE_HOME": str(lab.cache)})
    assert said.splitlines() == [f"{epoch} {epoch} 64 True" for epoch in range(10) for _ in range(2)]


def test_pythons_public_names_have_docstrings():
    bare = []
    adapters = (".lightning", ".accelerate", ".transformers")  # Their frameworks document the hooks that they override.
    for part in ("", ".torch", ".jax", *adapters):
        module = importlib.import_module(f"shardfeed{part}")
        for name in module.__all__:
            value = getattr(module, name)
            hooks = dir(value.__base__) if part in adapters else ()
            members = [f"{name}.{each}" for each in dir(value) if each not in hooks and lacks_docstring(value, each)]
            bare += members if value.__doc__ and not value.__doc__.startswith(f"{name}(") else [name, *members]
    assert bare == []


def lacks_docstring(owner, name):
    member = inspect.getattr_static(owner, name, None)
    function = getattr(member, "fget", member)
    is_ours = inspect.isfunction(function) and function.__module__.startswith("shardfeed")
    return is_ours and not name.startswith("_") and not function.__doc__


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would take either's inline functions for both."""
    names = Counter()
    for header in (
        path for folder in ("client", "common", "proto", "server") for path in ROOT.glob(f"{folder}/**/*.h")
    ):
        text = header.read_text()
        for space in re.findall(r"^namespace (shardfeed\S*) \{", text, re.MULTILINE)[:1]:
            names.update(
                f"{space}::{name}" for name in re.findall(r"^(?:struct|class) (\w+) [^;\n]*\{", text, re.MULTILINE)
            )
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []
