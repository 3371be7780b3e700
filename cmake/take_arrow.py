"""Copies Arrow's C++ libraries and their licence out of pyarrow into a folder. CMake runs this, and it prints the
folder of the headers and each library's path.

The libraries hold their own OpenSSL and simdjson, and export both. The daemon loads the system's too, and each side
would then call into the other's. So the copies show only what is Arrow's own or the C++ library's.
"""

from __future__ import annotations

import importlib.util
import re
import shutil
import struct
import sys
from pathlib import Path

OWN_NAME = re.compile(rb"_Z(?!.*simdjson)|_Z[A-Z]*(5arrow|7parquet)")
SECTION, SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<I2xH16x")
DYNAMIC_SYMBOLS, VISIBILITY_OFFSET, HIDDEN = 11, 5, 2


def hide_foreign_symbols(elf: bytearray) -> None:
    """Linkers' tools leave the dynamic symbols of a finished library alone, so their visibility is set here."""
    (table,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = [SECTION.unpack_from(elf, table + i * SECTION.size) for i in range(count)]
    _, first, size, link = next(section for section in sections if section[0] == DYNAMIC_SYMBOLS)
    for place in range(first, first + size, SYMBOL.size):
        name, section = SYMBOL.unpack_from(elf, place)
        name += sections[link][1]
        if section != 0 and not OWN_NAME.match(elf[name : elf.index(0, name)]):
            elf[place + VISIBILITY_OFFSET] = HIDDEN


def main() -> None:
    found = importlib.util.find_spec("pyarrow")
    if found is None or found.origin is None:
        sys.exit(f"{sys.executable} has no pyarrow")
    package, out = Path(found.origin).parent, Path(sys.argv[1])
    paths = [package / "include"]
    for name in ("parquet", "arrow"):
        (library,) = package.glob(f"lib{name}.so.*")
        paths.append(out / library.name)
        if paths[-1].exists() and paths[-1].stat().st_mtime >= max(map(changed_at, (library, Path(__file__)))):
            continue
        out.mkdir(parents=True, exist_ok=True)
        for old in out.glob(f"lib{name}.so.*"):
            old.unlink()
        elf = bytearray(library.read_bytes())
        hide_foreign_symbols(elf)
        paths[-1].write_bytes(elf)
    for terms in package.parent.glob("pyarrow-*.dist-info/**/*[EC]E.txt"):
        shutil.copy(terms, out / f"arrow-{terms.name}")
    print(*paths, sep=";")


def changed_at(path: Path) -> float:
    return path.stat().st_ctime


if __name__ == "__main__":
    main()
