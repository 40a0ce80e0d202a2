"""EC2 calls on their way to the emulator."""

import base64
import re
import uuid
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from harness import web
from harness.aws import Emulator
from harness.layout import Layout
from harness.shim.faults import Fault, Faults
from harness.shim.instance import Instance, read_header
from harness.shim.machines import Launch, Machines
from harness.shim.tokens import ClientTokens

USER_DATA = (
    "LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateSpecificationUserData"
)
USER_DATA_LIMIT = 16 * 1024
TOKEN_LIMIT = 64

# An instant fleet reports these inside a 200.
CAPACITY_CODES = {
    "InstanceLimitExceeded",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "MaxSpotInstanceCountExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
}
STATUSES = {
    "AuthFailure": 401,
    "UnauthorizedOperation": 403,
    "InternalError": 500,
    "RequestLimitExceeded": 503,
    "ServiceUnavailable": 503,
    "Unavailable": 503,
}


class Ec2:
    def __init__(
        self, emulator: Emulator, layout: Layout, machines: Machines, faults: Faults
    ) -> None:
        self._emulator = emulator
        self._layout = layout
        self._machines = machines
        self._faults = faults
        self._tokens = ClientTokens(
            _error(
                "IdempotentParameterMismatch",
                "The client token was already used with different parameters.",
            )
        )

    def answer(self, request: web.Request) -> web.Response:
        fields = request.form()
        if fields.get("Action") == "CreateFleet":
            return self._create_fleet(request, fields)
        response = web.send(self._emulator.port, request)
        if fields.get("Action") == "TerminateInstances" and response.ok:
            for name, value in fields.items():
                if name.startswith("InstanceId.") and (machine := self._machines.get(value)):
                    machine.terminate()
        return response

    def _create_fleet(self, request: web.Request, fields: dict[str, str]) -> web.Response:
        token = fields.get("ClientToken", "")
        if len(token) > TOKEN_LIMIT or not token.isascii():
            message = f"The client token is limited to {TOKEN_LIMIT} ASCII characters."
            return _error("InvalidParameterValue", message)
        try:
            user_data = base64.b64decode(fields.get(USER_DATA, ""), validate=True)
        except ValueError:
            return _error("InvalidUserData.Malformed", "The user data is not valid base64.")
        if len(user_data) > USER_DATA_LIMIT:
            message = f"User data is limited to {USER_DATA_LIMIT} bytes."
            return _error("InvalidParameterValue", message)
        text = user_data.decode(errors="replace")
        return self._tokens.once(token, fields, lambda: self._launch(request, fields, text))

    def _launch(self, request: web.Request, fields: dict[str, str], user_data: str) -> web.Response:
        header, tags = read_header(user_data), tags_by_type(fields).get("instance", {})
        max_life = header.get("max_life", "")
        launch = Launch(
            pool=tags.get("tfleet:pool"),
            market=fields.get("TargetCapacitySpecification.DefaultTargetCapacityType", "on-demand"),
            launch_data=header.get("launch_data", ""),
            max_life=int(max_life) if max_life.isdecimal() else None,
            request={**fields, "user_data": user_data, "header": header, "tags": tags},
        )
        if fault := self._faults.take("ec2", launch.pool, launch.market):
            return _failure(fault, launch)
        response = web.send(self._emulator.port, request)
        if response.ok:
            document = ElementTree.fromstring(response.body)
            for item in document.iterfind(".//{*}instanceIds/{*}item"):
                name = (item.text or "").strip()
                self._machines.start(Instance(name, launch, self._emulator, self._layout, header))
        return response


def tags_by_type(fields: dict[str, str]) -> dict[str, dict[str, str]]:
    """The tags that a request asks for, by type of resource."""
    tags: dict[str, dict[str, str]] = {}
    for name, key in fields.items():
        if found := re.fullmatch(r"((TagSpecification\.\d+)\.Tag\.\d+)\.Key", name):
            kind = fields.get(f"{found[2]}.ResourceType", "")
            tags.setdefault(kind, {})[key] = fields.get(f"{found[1]}.Value", "")
    return tags


def _failure(fault: Fault, launch: Launch) -> web.Response:
    inside_a_200 = fault.status == 200 if fault.status else fault.code in CAPACITY_CODES
    if not inside_a_200:
        return _error(fault.code, fault.message, fault.status)
    return web.xml_response(
        '<CreateFleetResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
        f"<requestId>{uuid.uuid4()}</requestId><fleetId>fleet-{uuid.uuid4()}</fleetId>"
        f"<errorSet><item><lifecycle>{escape(launch.market or '')}</lifecycle>"
        f"<errorCode>{escape(fault.code)}</errorCode>"
        f"<errorMessage>{escape(fault.message)}</errorMessage></item></errorSet>"
        "<fleetInstanceSet/></CreateFleetResponse>"
    )


def _error(code: str, message: str, status: int | None = None) -> web.Response:
    return web.xml_response(
        f"<Response><Errors><Error><Code>{escape(code)}</Code><Message>{escape(message)}</Message>"
        f"</Error></Errors><RequestID>{uuid.uuid4()}</RequestID></Response>",
        status or STATUSES.get(code, 400),
    )
