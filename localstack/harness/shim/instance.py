"""An EC2 instance: does what its boot script would, which must never run on this host."""

import contextlib
import hashlib
import shlex
import subprocess
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from harness import identity, web
from harness.aws import Emulator
from harness.layout import ACCOUNT, REGION, Layout
from harness.shim.machines import BootError, Launch, Machine

SHUTDOWN_GRACE = 30
DOWNLOAD_ATTEMPTS = 10

_programs_lock = threading.Lock()


def read_header(user_data: str) -> dict[str, str]:
    """The `name='value'` lines between the first line and the first empty one."""
    first, *lines = user_data.partition("\n\n")[0].split("\n")
    header: dict[str, str] = {}
    if first == "#!/bin/bash":
        for line in lines:
            with contextlib.suppress(ValueError):
                (word,) = shlex.split(line)
                name, value = word.split("=", 1)
                header[name] = value
    return header


class Instance(Machine):
    provider = "ec2"

    def __init__(
        self, name: str, launch: Launch, emulator: Emulator, layout: Layout, header: dict[str, str]
    ) -> None:
        super().__init__(name, launch, emulator, layout)
        self._header = header

    def _boot(self) -> None:
        for name in ("api_url", "launch_token", "launch_data", "agent_sha256", "max_life"):
            if not self._header.get(name):
                raise BootError(f"its user data does not set {name}")
        token = self._header["launch_token"]
        proven = token + identity.proof(self._layout, self.id)
        program = self._install(self._download_agent(proven))
        launch_data = self.launch.launch_data.replace(token, proven)
        self._start_agent([str(program), "run", "--machine", self.id], launch_data)

    def _is_over(self) -> bool:
        return self._first_process() is None

    def _shut_down(self, process: subprocess.Popen[bytes]) -> None:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SHUTDOWN_GRACE)

    def _terminate_in_emulator(self) -> None:
        self._emulator.terminate_instance(self.id)
        self._emulator.deliver_event(
            {
                "version": "0",
                "id": str(uuid.uuid4()),
                "detail-type": "EC2 Instance State-change Notification",
                "source": "aws.ec2",
                "account": ACCOUNT,
                "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "region": REGION,
                "resources": [f"arn:aws:ec2:{REGION}:{ACCOUNT}:instance/{self.id}"],
                "detail": {"instance-id": self.id, "state": "terminated"},
            }
        )

    def _download_agent(self, launch_token: str) -> bytes:
        api, wanted = self._header["api_url"].rstrip("/"), self._header["agent_sha256"]
        token = [("Authorization", f"Bearer {launch_token}")]
        for _ in range(DOWNLOAD_ATTEMPTS):
            answer = _get(f"{api}/api/v1/agent/program/{wanted}", token)
            if answer.status == 307:
                answer = _get(web.header(answer.headers, "location"), [])
            if (answer.status < 500 and answer.status != 429) or self._ending.wait(1):
                break
        if answer.status != 200:
            raise BootError(f"the agent's download gave {answer.status}: {answer.text[:500]}")
        if (found := hashlib.sha256(answer.body).hexdigest()) != wanted:
            raise BootError(f"the agent's SHA-256 is {found}, not {wanted}")
        return answer.body

    def _install(self, agent: bytes) -> Path:
        """Keeps one copy of each agent on disk, however many machines have fetched it."""
        program = self._layout.work / "programs" / self._header["agent_sha256"] / "tfleet-agent"
        with _programs_lock:
            if not program.exists():
                program.parent.mkdir(parents=True, exist_ok=True)
                download = program.with_suffix(".download")
                download.write_bytes(agent)
                # Another thread's child could inherit a file that we have open for writing, and
                # such a file cannot be executed. So a process of its own writes it.
                subprocess.run(["install", download, program], check=True)
                download.unlink()
        return program


def _get(url: str, headers: web.Headers) -> web.Response:
    parts = urlsplit(url)
    if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost") or not parts.port:
        raise BootError(f"{parts.scheme}://{parts.netloc} is not one of the harness's addresses")
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return web.send(parts.port, web.Request("GET", target, [("Host", parts.netloc), *headers]))
