"""Lambda MicroVM calls on their way to MiniStack, the only emulator that has them."""

import json
import re
from typing import Any
from urllib.parse import unquote

from harness import web
from harness.aws import MICROVMS, Emulator
from harness.layout import MINISTACK_PORT, Layout
from harness.shim.faults import Faults
from harness.shim.machines import Launch, Machines
from harness.shim.microvm import Microvm
from harness.shim.tokens import ClientTokens

PAYLOAD_LIMIT = 4096
TOKEN_LIMIT = 128
DURATION_LIMIT = 8 * 60 * 60
PAGE_LIMIT = 50

STATUSES = {
    "ServiceQuotaExceededException": 402,
    "AccessDeniedException": 403,
    "ResourceNotFoundException": 404,
    "ConflictException": 409,
    "ThrottlingException": 429,
    "InsufficientCapacityException": 500,
    "InternalServerException": 500,
}


class Microvms:
    def __init__(
        self, emulator: Emulator, layout: Layout, machines: Machines, faults: Faults
    ) -> None:
        self._emulator = emulator
        self._layout = layout
        self._machines = machines
        self._faults = faults
        # AWS does not document its answer to this.
        self._tokens = ClientTokens(
            _error("ValidationException", "The client token was used with different parameters.")
        )

    def answer(self, request: web.Request) -> web.Response:
        if (request.method, request.path) == ("POST", MICROVMS):
            return self._run(request)
        page = request.query().get("maxResults", "1")
        if not page.isdecimal() or not 1 <= int(page) <= PAGE_LIMIT:
            return _error("ValidationException", f"maxResults must be from 1 to {PAGE_LIMIT}")
        response = web.send(MINISTACK_PORT, request)
        if request.method == "DELETE" and response.ok:
            name = unquote(request.path.removeprefix(f"{MICROVMS}/"))
            if machine := self._machines.get(name):
                machine.terminate()
        return response

    def _run(self, request: web.Request) -> web.Response:
        fields = json.loads(request.body)
        if problem := _problem(fields):
            return _error("ValidationException", problem)
        token = fields.get("clientToken")
        return self._tokens.once(token, fields, lambda: self._launch(request, fields))

    def _launch(self, request: web.Request, fields: dict[str, Any]) -> web.Response:
        launch = Launch(
            # A MicroVM has no tags, so the root names each image after its pool.
            pool=re.split("[:/]", fields["imageIdentifier"])[-1],
            market=None,
            launch_data=fields.get("runHookPayload", ""),
            max_life=fields.get("maximumDurationInSeconds"),
            request=fields,
        )
        if fault := self._faults.take("microvm", launch.pool, None):
            return _error(fault.code, fault.message, fault.status)
        response = web.send(MINISTACK_PORT, request)
        if response.ok:
            name = response.json()["microvmId"]
            self._machines.start(Microvm(name, launch, self._emulator, self._layout))
        return response


def _problem(fields: dict[str, Any]) -> str | None:
    if not fields.get("imageIdentifier", "").startswith("arn:"):
        return "imageIdentifier must be an ARN"
    if len(fields.get("runHookPayload", "").encode()) > PAYLOAD_LIMIT:
        return f"runHookPayload is limited to {PAYLOAD_LIMIT} bytes"
    if not 1 <= len(fields.get("clientToken", "absent")) <= TOKEN_LIMIT:
        return f"clientToken must have 1 to {TOKEN_LIMIT} characters"
    # AWS would take a launch with no duration or with an idle policy. The fleet may send neither.
    if not 1 <= fields.get("maximumDurationInSeconds", 0) <= DURATION_LIMIT:
        return f"maximumDurationInSeconds must be set, from 1 to {DURATION_LIMIT}"
    if "idlePolicy" in fields:
        return "idlePolicy would suspend a busy runner, which gets no inbound traffic"
    return None


def _error(code: str, message: str, status: int | None = None) -> web.Response:
    headers = [("Content-Type", "application/json"), ("x-amzn-ErrorType", code)]
    body = json.dumps({"message": message}).encode()
    return web.Response(status or STATUSES.get(code, 400), headers, body)
