"""Runs a function's `bootstrap` as a child process, and is the Lambda Runtime API to it."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness import web

POLL = 0.1


@dataclass(frozen=True)
class Invocation:
    request_id: str
    function_arn: str
    trace_id: str
    event: bytes
    timeout: int


@dataclass(frozen=True)
class Outcome:
    body: bytes
    is_error: bool


class Sandbox:
    """One life of one `bootstrap`, which takes one invocation at a time."""

    def __init__(self, code: Path, environment: dict[str, str]) -> None:
        self._events: queue.Queue[web.Response] = queue.Queue()
        self._outcomes: queue.Queue[Outcome] = queue.Queue()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._output_read = 0
        self._server = web.Server(0, self._answer)
        runtime = {
            "LAMBDA_TASK_ROOT": str(code),
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._server.server_port}",
        }
        try:
            self._process = subprocess.Popen(
                [code / "bootstrap"],
                cwd=code,
                env={**environment, **runtime},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError:
            self._server.stop()
            raise

    @property
    def alive(self) -> bool:
        return not self._stopped.is_set() and self._process.poll() is None

    def invoke(self, invocation: Invocation) -> Outcome:
        deadline = time.time() + invocation.timeout
        headers = [
            ("Content-Type", "application/json"),
            ("Lambda-Runtime-Aws-Request-Id", invocation.request_id),
            ("Lambda-Runtime-Deadline-Ms", str(int(deadline * 1000))),
            ("Lambda-Runtime-Invoked-Function-Arn", invocation.function_arn),
            ("Lambda-Runtime-Trace-Id", invocation.trace_id),
        ]
        self._events.put(web.Response(200, headers, invocation.event))
        while time.time() < deadline:
            # Read before the wait, so that an answer sent just before an exit still counts.
            alive = self.alive
            with contextlib.suppress(queue.Empty):
                return self._outcomes.get(timeout=POLL)
            if not alive:
                status = self._process.poll()
                return self._fail("Runtime.ExitError", f"Runtime exited with status {status}")
        return self._fail("Sandbox.Timedout", f"Task timed out after {invocation.timeout} seconds")

    def new_output(self) -> str:
        """What the process has written since the last call."""
        with self._lock:
            descriptor = self._output.fileno()
            unread = os.fstat(descriptor).st_size - self._output_read
            written = os.pread(descriptor, unread, self._output_read)
            self._output_read += len(written)
        return written.decode(errors="replace")

    def stop(self) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            self._stopped.set()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        # Releases the thread that waits for the next event.
        self._events.put(web.Response(410))
        self._server.stop()

    def _fail(self, kind: str, message: str) -> Outcome:
        self.stop()
        return Outcome(json.dumps({"errorType": kind, "errorMessage": message}).encode(), True)

    def _answer(self, request: web.Request) -> web.Response:
        match request.method, request.path.removeprefix("/2018-06-01/runtime/").split("/"):
            case "GET", ["invocation", "next"]:
                return self._events.get()
            case "POST", ["invocation", _, "response"]:
                self._outcomes.put(Outcome(request.body, False))
            case "POST", ["invocation", _, "error"] | ["init", "error"]:
                self._outcomes.put(Outcome(request.body, True))
            case _:
                return web.Response(404)
        return web.json_response({"status": "OK"}, 202)
