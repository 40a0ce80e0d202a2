"""python -m harness.shim EMULATOR WORK TOOLS DIST"""

import logging
import sys
import threading
from pathlib import Path

from harness import web
from harness.aws import MICROVMS, Emulator
from harness.layout import API_PORT, EMULATOR_PORTS, PREFIX, SHIM_PORT, WEBHOOK_PORT, Layout
from harness.shim.control import Control
from harness.shim.ec2 import Ec2
from harness.shim.faults import Faults
from harness.shim.front_door import FrontDoor
from harness.shim.machines import Machines
from harness.shim.microvms import Microvms
from harness.shim.sts import Sts


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    emulator = Emulator(EMULATOR_PORTS[sys.argv[1]])
    layout = Layout(*map(Path, sys.argv[2:]))
    machines, faults, sts = Machines(), Faults(), Sts(emulator)
    ec2 = Ec2(emulator, layout, machines, faults)
    microvms = Microvms(emulator, layout, machines, faults)
    control = Control(machines, faults, sts)

    def route(request: web.Request) -> web.Response:
        if request.path.startswith("/_shim/"):
            return control.answer(request)
        if request.path.startswith(MICROVMS):
            return microvms.answer(request)
        if request.form().get("Action") == "AssumeRole":
            return sts.assume_role(request)
        return ec2.answer(request)

    web.Server(API_PORT, FrontDoor(emulator, f"{PREFIX}-api").answer)
    web.Server(WEBHOOK_PORT, FrontDoor(emulator, f"{PREFIX}-webhook").answer)
    web.Server(SHIM_PORT, route)
    threading.Event().wait()


if __name__ == "__main__":
    main()
