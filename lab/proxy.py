"""A proxy on loopback in front of the real Gitea. It records requests, and can delay, break or answer them."""

import http.client
import json
import socket
import socketserver
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

HOP_HEADERS = ("connection", "transfer-encoding", "content-length", "date", "server")
WOODPECKER_PATH = "/woodpecker"
"""The lab's Woodpecker has this sub-path, so that one proxy can stand in front of both servers."""


@dataclass
class Seen:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    answer_bytes: int = 0


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, data: object, status: int = 200) -> "Answer":
        return cls(status, json.dumps(data).encode(), {"Content-Type": "application/json"})


class Fault(Enum):
    RESET = auto()
    """The connection is reset before Gitea sees the request."""
    STALL = auto()
    """Gitea never sees the request, and no answer comes."""
    LOST_ANSWER = auto()
    """Gitea carries the request out, and then the connection is reset."""
    CUT_BODY = auto()
    """Gitea carries the request out, and half of its answer arrives."""


class Proxy:
    def __init__(self, upstream_port: int) -> None:
        self.upstream_port = upstream_port
        self.woodpecker_port = upstream_port
        self.url = ""
        self.seen: list[Seen] = []
        self.delay = 0.0
        self.rule: Callable[[Seen], Answer | Fault | None] = lambda _: None

    @property
    def writes(self) -> list[Seen]:
        return [request for request in self.seen if request.method != "GET"]

    def forward(self, request: Seen) -> Answer:
        port = self.woodpecker_port if request.path.startswith(WOODPECKER_PATH) else self.upstream_port
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as upstream:
                headers = {name: value for name, value in request.headers.items() if name not in HOP_HEADERS}
                upstream.request(request.method, request.path, request.body or None, headers)
                reply = upstream.getresponse()
                return Answer(reply.status, reply.read(), dict(reply.getheaders()))
        except (OSError, http.client.HTTPException):
            return Answer(502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    proxy: Proxy

    def setup(self) -> None:
        self.disable_nagle_algorithm = self.request.family == socket.AF_INET
        super().setup()

    def relay(self) -> None:
        body = self._read_body()
        request = Seen(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.proxy.seen.append(request)
        time.sleep(self.proxy.delay)
        ruling = self.proxy.rule(request)
        if ruling is Fault.STALL:
            self.rfile.read(1)  # returns when the client gives up
        if ruling in (Fault.RESET, Fault.STALL):
            return self._reset()
        answer = ruling if isinstance(ruling, Answer) else self.proxy.forward(request)
        if ruling is Fault.LOST_ANSWER:
            return self._reset()
        request.answer_bytes = len(answer.body)
        self.send_response_only(answer.status)
        dates = [value for name, value in answer.headers.items() if name.lower() == "date"]
        self.send_header("Date", dates[0] if dates else self.date_time_string())
        for name, value in answer.headers.items():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.close_connection = ruling is Fault.CUT_BODY
        self.wfile.write(answer.body[: len(answer.body) // 2] if self.close_connection else answer.body)
        return None

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def log_message(self, *_: Any) -> None:
        pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError):  # a client that hangs up is part of the tests
            super().finish_request(request, client_address)


@contextmanager
def running_proxy(
    upstream_port: int, tls: ssl.SSLContext | None = None, unix_socket: Path | None = None
) -> Iterator[Proxy]:
    proxy = Proxy(upstream_port)
    handler = type("Handler", (_Handler,), {"proxy": proxy})
    family = socket.AF_UNIX if unix_socket else socket.AF_INET
    address = str(unix_socket) if unix_socket else ("127.0.0.1", 0)
    with type("Server", (_Server,), {"address_family": family})(address, handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        proxy.url = "" if unix_socket else f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
