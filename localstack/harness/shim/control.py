"""The routes under /_shim/, by which tests watch and disturb the machines."""

import dataclasses
import json
from dataclasses import dataclass

from harness import web
from harness.shim.faults import Fault, Faults
from harness.shim.machines import Machines
from harness.shim.sts import Sts


@dataclass(frozen=True)
class Lifetime:
    lifetime_seconds: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.lifetime_seconds, int | None):
            raise ValueError("lifetime_seconds must be a whole number or null")


@dataclass(frozen=True)
class Control:
    machines: Machines
    faults: Faults
    sts: Sts

    def answer(self, request: web.Request) -> web.Response:
        try:
            return self._route(request)
        except _BadBodyError as error:
            return _refusal(400, str(error))

    def _route(self, request: web.Request) -> web.Response:
        match request.method, request.path.removeprefix("/_shim/").split("/"):
            case "GET", ["machines"]:
                return web.json_response([machine.describe() for machine in self.machines.all()])
            case "POST", ["machines", name, "crash"]:
                if not (machine := self.machines.get(name)):
                    return _refusal(404, f"there is no machine {name}")
                machine.crash()
                return web.json_response(machine.describe())
            case "GET", ["faults"]:
                return self._waiting_faults()
            case "POST", ["faults"]:
                self.faults.add(_read(Fault, request))
                return self._waiting_faults()
            case "DELETE", ["faults"]:
                self.faults.clear(request.query().get("pool"))
                return self._waiting_faults()
            case "GET", ["sessions"]:
                return web.json_response(self.sts.sessions())
            case "POST", ["sessions"]:
                lifetime = _read(Lifetime, request)
                self.sts.set_lifetime(lifetime.lifetime_seconds)
                return web.json_response(dataclasses.asdict(lifetime))
            case _:
                return _refusal(404, f"there is no route {request.method} {request.path}")

    def _waiting_faults(self) -> web.Response:
        return web.json_response([dataclasses.asdict(fault) for fault in self.faults.waiting()])


class _BadBodyError(Exception):
    pass


def _read[Body](kind: type[Body], request: web.Request) -> Body:
    try:
        return kind(**json.loads(request.body))
    except (TypeError, ValueError) as error:
        raise _BadBodyError(error) from error


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status)
