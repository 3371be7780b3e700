"""Copies the packages that the tokenizers' helper needs, with their licences, into a folder. CMake runs this."""

from __future__ import annotations

import shutil
import sys
from importlib import metadata
from pathlib import Path

LEAST_MAJOR_VERSIONS = {"tokenizers": 1, "jinja2": 3, "markupsafe": 2}


def main() -> None:
    out = Path(sys.argv[1])
    sys.path.insert(0, sys.argv[2])
    shutil.rmtree(out, ignore_errors=True)
    for name, least in LEAST_MAJOR_VERSIONS.items():
        found = next(iter(metadata.distributions(name=name)), None)
        if found is None or int(found.version.split(".")[0]) < least:
            print(f"warning: there is no {name} {least}.x, so helpers will use their environment's", file=sys.stderr)
            continue
        for file in found.files or []:
            # What is built for one version of Python is left out. MarkupSafe does without its own.
            if file.suffix not in (".pyc", ".pyi", ".c") and ".cpython-" not in file.name and ".." not in file.parts:
                (out / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), out / file)


if __name__ == "__main__":
    main()
