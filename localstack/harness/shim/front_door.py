"""A loopback address for a function URL, whose own host name may be a real one of AWS's."""

import dataclasses
import functools
import re

from harness import web
from harness.aws import Emulator

PAYLOAD_LIMIT = 6 * 1024 * 1024
FUNCTION_URL = re.compile(rb"https://\w+\.lambda-url\.[\w-]+\.on\.aws")


class FrontDoor:
    def __init__(self, emulator: Emulator, function: str) -> None:
        self._emulator = emulator
        self._function = function

    # Asked on first use, since a warm runner may call in before the apply has ended.
    @functools.cached_property
    def _host(self) -> str:
        return self._emulator.function_url_host(self._function)

    def answer(self, request: web.Request) -> web.Response:
        if _payload_size(request.headers, request.body) > PAYLOAD_LIMIT:
            message = f"Request must be smaller than {PAYLOAD_LIMIT} bytes"
            return web.json_response({"Message": message}, 413)
        headers = [(name, value) for name, value in request.headers if name.lower() != "host"]
        addressed = dataclasses.replace(request, headers=[("Host", self._host), *headers])
        response = web.send(self._emulator.port, addressed)
        if _payload_size(response.headers, response.body) > PAYLOAD_LIMIT:
            return web.Response(502, body=b"Internal Server Error")
        # The function's links to itself carry its own host name, which does not resolve here.
        loopback = f"http://{web.header(request.headers, 'host')}"
        body = FUNCTION_URL.sub(loopback.encode(), response.body)
        return dataclasses.replace(response, body=body)


def _payload_size(headers: web.Headers, body: bytes) -> int:
    """What is not text travels as base64."""
    kind = web.header(headers, "content-type")
    return len(body) if "text/" in kind or "json" in kind else len(body) * 4 // 3
