"""An HTTP server for a folder, which waits before each answer as a distant store would. It prints its URL."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LATENCY = 0.03


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(LATENCY)
        path = self.translate_path(self.path)
        if not os.path.isfile(path):
            return super().do_GET() if self.command == "GET" else super().do_HEAD()
        info = os.stat(path)
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        start, end = int(first), min(info.st_size, int(last or info.st_size) + 1)
        self.send_response_only(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {start}-{end - 1}/{info.st_size}")
        self.send_header("Content-Length", str(max(0, end - start)))
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("ETag", f'"{info.st_mtime_ns}"')
        self.end_headers()
        if self.command == "GET" and end > start:
            with open(path, "rb") as file, suppress(ConnectionError):
                self.connection.sendfile(file, start, end - start)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may leave at any time."""


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    with subprocess.Popen([sys.executable, __file__, folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    os.chdir(parser.parse_args().folder)
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
