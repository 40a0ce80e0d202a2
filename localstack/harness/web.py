"""HTTP on loopback. A peer is named by its port alone, so no call can go anywhere else."""

import contextlib
import http.client
import http.server
import json
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

log = logging.getLogger(__name__)

# Longer than any function's timeout.
TIMEOUT = 330.0
HOP_BY_HOP = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}
UNREACHABLE = (OSError, http.client.HTTPException)

type Headers = list[tuple[str, str]]


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Headers = field(default_factory=list)
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))


@dataclass(frozen=True)
class Response:
    status: int
    headers: Headers = field(default_factory=list)
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)


def json_response(value: object, status: int = 200) -> Response:
    return Response(status, [("Content-Type", "application/json")], json.dumps(value).encode())


def xml_response(document: str, status: int = 200) -> Response:
    return Response(status, [("Content-Type", "text/xml;charset=UTF-8")], document.encode())


def send(port: int, request: Request, timeout: float = TIMEOUT) -> Response:
    """Sends the headers as they are, Host included, since a signature may cover them."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    with contextlib.closing(connection):
        has_host = bool(header(request.headers, "host"))
        connection.putrequest(
            request.method, request.target, skip_host=has_host, skip_accept_encoding=True
        )
        for name, value in _end_to_end(request.headers):
            connection.putheader(name, value)
        if request.body or request.method not in ("GET", "HEAD", "DELETE"):
            connection.putheader("Content-Length", str(len(request.body)))
        connection.endheaders(request.body)
        answer = connection.getresponse()
        return Response(answer.status, answer.getheaders(), answer.read())


def _end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in HOP_BY_HOP]


class Server(http.server.ThreadingHTTPServer):
    """Answers each connection on a thread of its own, from the moment it is made."""

    request_queue_size = 256

    def __init__(self, port: int, answer: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer = answer
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        # Peers are killed at any moment, on purpose.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline().partition(b";")[0].strip() or b"0", 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return bytes(body)

    def _answer(self) -> None:
        request = Request(self.command, self.path, self.headers.items(), self._read_body())
        try:
            response = self.server.answer(request)
        except Exception as error:
            log.exception("%s %s failed", request.method, request.path)
            response = json_response({"message": f"the emulator harness failed: {error!r}"}, 502)
        self.send_response_only(response.status)
        for name, value in _end_to_end(response.headers):
            self.send_header(name, value)
        has_body = self.command != "HEAD" and response.status not in (204, 304)
        if has_body:
            self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if has_body:
            self.wfile.write(response.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _answer  # noqa: N815
