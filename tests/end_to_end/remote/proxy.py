"""An HTTP server that notes each request, and passes it on to another unless a test has it answer otherwise."""

import http.client
import json
import socket
import struct
import threading
import time
import urllib.parse
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    time: float
    connection: int

    @property
    def span(self):
        """Of a range request: its first byte, and the one after its last."""
        first, last = self.headers["range"].removeprefix("bytes=").split("-")
        return int(first), int(last or 2**62) + 1

    @property
    def route(self):
        """The path, still encoded, without the query."""
        return self.path.partition("?")[0]

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.path.partition("?")[2]))

    @property
    def form(self):
        return dict(urllib.parse.parse_qsl(self.body.decode()))


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Seen(self.command, self.path, headers, body, time.monotonic(), self.client_address[1])
        self.server.seen.append(self.seen)
        with suppress(ConnectionError):
            self.server.behave(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = serve

    def log_message(self, *arguments):
        pass

    def ask_upstream(self, **replaced):
        """Returns the status, the headers and the body. A header that is given as None is left out."""
        headers = {name: value for name, value in {**self.seen.headers, **replaced}.items() if value is not None}
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        try:
            connection.request(self.command, self.path, self.seen.body or None, headers)
            answer = connection.getresponse()
            return answer.status, {name.lower(): value for name, value in answer.getheaders()}, answer.read()
        finally:
            connection.close()

    def answer(self, status, headers=None, body=b""):
        self.send_response_only(status)
        for name, value in {"content-length": len(body), **(headers or {})}.items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer_json(self, value, status=200, headers=None):
        self.answer(status, {"content-type": "application/json", **(headers or {})}, json.dumps(value).encode())

    def answer_range(self, contents, headers):
        if "range" not in self.seen.headers:
            return self.answer(200, headers, contents)
        first, end = self.seen.span
        if first >= len(contents):
            return self.answer(416, {**headers, "content-range": f"bytes */{len(contents)}"})
        part = contents[first:end]
        self.answer(206, {**headers, "content-range": f"bytes {first}-{first + len(part) - 1}/{len(contents)}"}, part)

    def forward(self, **replaced):
        self.answer(*self.ask_upstream(**replaced))

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def cut_short(self):
        status, headers, body = self.ask_upstream()
        self.answer(status, {"content-length": len(body), **headers}, body[: len(body) // 2])
        self.close_connection = True

    def stall(self):
        """Until the client gives up."""
        self.connection.recv(1)
        self.close_connection = True


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream=None, behave=Exchange.forward):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.upstream, self.behave, self.seen = upstream, behave, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """A client may leave at any time."""

    def close(self):
        self.shutdown()
        self.server_close()

    def ranges(self):
        return [seen for seen in self.seen if seen.method == "GET" and "range" in seen.headers]
