"""A Lambda MicroVM: the agent's hook server, called as the service would call it."""

import contextlib
import itertools
import json
import subprocess
import time

from harness import web
from harness.aws import Emulator
from harness.layout import Layout
from harness.shim.machines import BootError, Launch, Machine

HOOK_TIMEOUT = 60

# Below the ports that the kernel hands out, so that no connection can take one first.
_ports = itertools.cycle(range(10_000, 30_000))


class Microvm(Machine):
    provider = "microvm"

    def __init__(self, name: str, launch: Launch, emulator: Emulator, layout: Layout) -> None:
        super().__init__(name, launch, emulator, layout)
        self._port = next(_ports)

    def _boot(self) -> None:
        command = [str(self._layout.agent), "microvm", "--listen", f"127.0.0.1:{self._port}"]
        self._wait_until_ready(self._start_agent(command, ""))
        answer = self._hook(
            "run", {"microvmId": self.id, "runHookPayload": self.launch.launch_data}
        )
        if not answer.ok:
            raise BootError(f"its run hook answered {answer.status}: {answer.text[:500]}")

    def _is_over(self) -> bool:
        return self._first_process() is None

    def _shut_down(self, process: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(*web.UNREACHABLE):
            self._hook("terminate", {"microvmId": self.id})

    def _terminate_in_emulator(self) -> None:
        self._emulator.terminate_microvm(self.id)

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + HOOK_TIMEOUT
        while time.monotonic() < deadline and not self._ending.wait(0.02):
            if process.poll() is not None:
                raise BootError(f"the agent exited with status {process.returncode}")
            with contextlib.suppress(*web.UNREACHABLE):
                if self._hook("ready", {}).ok:
                    return
        raise BootError("its ready hook never answered 200")

    def _hook(self, name: str, body: dict[str, str]) -> web.Response:
        path = f"/aws/lambda-microvms/runtime/v1/{name}"
        headers = [("Content-Type", "application/json")]
        request = web.Request("POST", path, headers, json.dumps(body).encode())
        return web.send(self._port, request, HOOK_TIMEOUT)
