"""A helper process that runs one tokenizer for the daemon, on the socket that is its standard input.

A message is a kind and a size, as 64-bit numbers, and then that many bytes. The helper says that it is there, and is
sent tokenizer.json, tokenizer_config.json, special_tokens_map.json and a chat template, each empty if there is none. It
answers with four lines: its library, a warning, the template's digest, and why there is no template.

A request's kind says what the texts are. It has the most ids to keep or 0, the number of texts, their sizes and their
bytes. The answer has a length for each, and then each one's 64-bit ids, or for a negative length an error of that size.
"""

from __future__ import annotations

import array
import ctypes
import itertools
import os
import resource
import signal
import socket
import struct
import sys
from typing import Any

PRIVATE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "packages")
HEADER = struct.Struct("<2Q")
DONE, FAILED = 0, 1
TEXT_WITH_SPECIAL_TOKENS, MESSAGES = 2, 3

# The first member of what a DLPack capsule points to is the address of its numbers.
_in_capsule = ctypes.pythonapi.PyCapsule_GetPointer
_in_capsule.restype, _in_capsule.argtypes = ctypes.POINTER(ctypes.c_void_p), [ctypes.py_object, ctypes.c_char_p]


class Refusal(Exception):
    """Its text is the cause and the way out."""


def import_library() -> tuple[Any, str]:
    """The private copy, or else the environment's and a warning."""
    os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1")
    has_own = sys.version_info >= (3, 11) and os.path.isdir(os.path.join(PRIVATE, "tokenizers"))
    if has_own:
        sys.path.insert(0, PRIVATE)
    version = "{}.{}".format(*sys.version_info)
    try:
        import tokenizers
    except ImportError as error:
        raise Refusal(
            f"{sys.executable}, which is Python {version}, can't import tokenizers ({error}); set SHARDFEED_PYTHON to "
            "Python 3.11 or later, or run `pip install tokenizers jinja2`"
        ) from None
    if has_own:
        return tokenizers, ""
    return tokenizers, (
        f"it runs on the environment's tokenizers {tokenizers.__version__} in Python {version}, which may be many "
        "times slower than shardfeed's own copy; install shardfeed whole, with Python 3.11 or later"
    )


class Tokenizer:
    """Either generation of the library. The file's own padding and truncation are left out, as transformers does."""

    def __init__(self, library: Any, model: str) -> None:
        self._library, self._own = library, library.Tokenizer.from_str(model)
        self._is_compiled = hasattr(self._own, "compile")
        if self._is_compiled:
            library.set_max_threads(1)
            self._own.padding = self._own.truncation = None
            self._own = self._own.compile()
        else:
            self._own.no_padding()

    def encode(self, texts: list[str], special_tokens: bool = False, most: int = 0) -> list[bytes]:
        if not self._is_compiled:
            self._own.enable_truncation(most) if most else self._own.no_truncation()
            rows = self._own.encode_batch(texts, add_special_tokens=special_tokens)
            return [array.array("q", row.ids).tobytes() for row in rows]
        truncation = self._library.Truncation(most) if most else None
        rows = self._own.encode_batch(texts, add_special_tokens=special_tokens, truncation=truncation)
        capsules = [row.ids_dlpack.__dlpack__() for row in rows]  # A list of ints would take longer than tokenising.
        return [ctypes.string_at(_in_capsule(each, b"dltensor")[0], 8 * len(row)) for each, row in zip(capsules, rows)]

    def token(self, number: int) -> str:
        return str(self._own.id_to_token(number))


class Helper:
    def __init__(self, model: bytes, settings: bytes, special_tokens: bytes, template: bytes) -> None:
        library, warning = import_library()
        try:
            self._tokenizer = Tokenizer(library, model.decode("utf-8-sig"))
        except Exception as error:
            raise Refusal(
                f"tokenizers {library.__version__} can't read its tokenizer.json ({error}); restore the file"
            ) from None
        from chat import Chat

        digest = problem = ""
        try:
            self._chat = Chat(self._tokenizer, settings, special_tokens, template)
            digest = self._chat.digest
        except ValueError as error:
            problem = " ".join(str(error).split())
        self.greeting = f"tokenizers {library.__version__}\n{warning}\n{digest}\n{problem}".encode()

    def answer(self, kind: int, request: bytes) -> list[bytes]:
        most, count = HEADER.unpack_from(request)
        sizes = struct.unpack_from(f"<{count}Q", request, HEADER.size)
        starts = list(itertools.accumulate(sizes, initial=HEADER.size + 8 * count))
        whole = memoryview(request)
        results = self._encode(kind, most, [whole[start:end] for start, end in zip(starts, starts[1:])])
        lengths = array.array("q", (len(each) // 8 if is_sound else -len(each) for is_sound, each in results))
        return [lengths.tobytes(), *(each for _, each in results)]

    def _encode(self, kind: int, most: int, values: list[memoryview]) -> list[tuple[bool, bytes]]:
        """Ids, or an error, for each."""
        if kind != MESSAGES:
            try:
                texts = [str(value, "utf-8") for value in values]
                return [(True, ids) for ids in self._tokenizer.encode(texts, kind == TEXT_WITH_SPECIAL_TOKENS, most)]
            except MemoryError:
                raise
            except BaseException as error:  # The library's panics are no Exceptions.
                if len(values) > 1:
                    return [self._encode(kind, most, [value])[0] for value in values]
                cause = "it is not UTF-8" if isinstance(error, UnicodeError) else f"the tokenizer refuses it ({error})"
                return [(False, f"{cause}; mend it".encode(errors="replace"))]
        return [self._encode_messages(value) for value in values]

    def _encode_messages(self, value: memoryview) -> tuple[bool, bytes]:
        try:
            return True, self._chat.encode(bytes(value))
        except ValueError as error:
            return False, str(error).encode(errors="replace")


def set_limits(work_bytes: int, seconds: int) -> None:
    """Past either the process ends, and the daemon starts another."""
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    memory = (4 << 30) + 256 * work_bytes
    resource.setrlimit(resource.RLIMIT_AS, (memory if hard < 0 else min(memory, hard), hard))
    signal.setitimer(signal.ITIMER_PROF, seconds + work_bytes / 50_000)


def main() -> None:
    link = socket.socket(fileno=0)
    reader = link.makefile("rb")

    def send(kind: int, parts: list[bytes]) -> None:
        link.sendall(b"".join([HEADER.pack(kind, sum(map(len, parts))), *parts]))

    def receive() -> tuple[int, bytes]:
        if len(header := reader.read(HEADER.size)) < HEADER.size:
            os._exit(0)
        kind, size = HEADER.unpack(header)
        return kind, reader.read(size)

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    send(DONE, [])
    try:
        files = [receive()[1] for _ in range(4)]
        set_limits(0, 60)
        helper = Helper(*files)
        del files
        send(DONE, [helper.greeting])
        while True:
            kind, request = receive()
            set_limits(len(request), 5)
            send(DONE, helper.answer(kind, request))
    except Refusal as error:
        send(FAILED, [str(error).encode(errors="replace")])


if __name__ == "__main__":
    main()
