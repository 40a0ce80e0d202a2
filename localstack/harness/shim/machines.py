"""The life of a launched machine, whatever its provider."""

import json
import logging
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from harness.aws import Emulator
from harness.layout import Layout
from harness.shim import processes

log = logging.getLogger(__name__)

type Terminator = Literal["control-plane", "itself"]


class BootError(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    pool: str | None
    market: str | None
    launch_data: str
    max_life: int | None
    request: object

    @property
    def runner(self) -> str | None:
        try:
            return str(json.loads(self.launch_data)["runner"])
        except (ValueError, KeyError, TypeError):
            return None


class Machine(ABC):
    provider: ClassVar[str]

    def __init__(self, name: str, launch: Launch, emulator: Emulator, layout: Layout) -> None:
        self.id = name
        self.launch = launch
        self._emulator = emulator
        self._layout = layout
        self._directory = layout.work / "machines" / name
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._terminated_by: Terminator | None = None
        self._terminate_calls = 0
        self._boot_error: str | None = None
        self._ending = threading.Event()
        self._ended = threading.Event()

    @abstractmethod
    def _boot(self) -> None:
        """Starts the machine's first process."""

    @abstractmethod
    def _is_over(self) -> bool:
        """Whether the real machine would now end by itself."""

    @abstractmethod
    def _shut_down(self, process: subprocess.Popen[bytes]) -> None:
        """Gives the agent the notice that the real machine would, and waits a while."""

    @abstractmethod
    def _terminate_in_emulator(self) -> None: ...

    def live(self) -> None:
        """Runs on the machine's own thread, from its launch to its end."""
        try:
            self._run()
            self._end("itself")
            if self._process and self._process.poll() is None:
                self._shut_down(self._process)
            self._kill()
            self._terminate_in_emulator()
            log.info("%s has ended, by %s", self.id, self._terminated_by)
        except Exception:
            log.exception("%s did not end in good order", self.id)
            self._kill()
        finally:
            self._ended.set()

    def terminate(self) -> None:
        """For a call from the control plane, which does not wait for the end."""
        with self._lock:
            self._terminate_calls += 1
        self._end("control-plane")

    def crash(self) -> None:
        log.info("crashing %s", self.id)
        with self._lock:
            self._terminated_by = self._terminated_by or "itself"
        self._kill()
        self._ending.set()
        self._ended.wait()

    def describe(self) -> dict[str, object]:
        running = self._process is not None and not self._ended.is_set() and self._has_processes()
        with self._lock:
            return {
                "id": self.id,
                "provider": self.provider,
                "pool": self.launch.pool,
                "runner": self.launch.runner,
                "market": self.launch.market,
                "running": running,
                "terminated_by": self._terminated_by,
                "terminate_calls": self._terminate_calls,
                "boot_error": self._boot_error,
                "request": self.launch.request,
            }

    def _run(self) -> None:
        launch = self.launch
        log.info("booting %s for runner %s of pool %s", self.id, launch.runner, launch.pool)
        deadline = time.monotonic() + (launch.max_life or float("inf"))
        try:
            self._directory.mkdir(parents=True)
            self._boot()
        except Exception as error:
            if not self._terminated_by:
                log.error("%s did not boot: %s", self.id, error)
                self._boot_error = str(error)
        while not self._is_over() and time.monotonic() < deadline:
            if self._ending.wait(0.05):
                return

    def _end(self, terminator: Terminator) -> None:
        with self._lock:
            self._terminated_by = self._terminated_by or terminator
        self._ending.set()

    def _start_agent(self, command: list[str], standard_input: str) -> subprocess.Popen[bytes]:
        places = {
            "--dir": self._directory / "agent",
            "--engine-dir": self._directory / "engines",
            # A saved plan returns to its absolute path, on whichever machine.
            "--work-dir": self._layout.work / "machines/work",
        }
        for place in places.values():
            place.mkdir(exist_ok=True)
        arguments = [str(part) for pair in places.items() for part in pair]
        given = self._directory / "stdin"
        given.write_text(standard_input)
        output = self._layout.logs / f"{self.id}.log"
        with self._lock, given.open("rb") as stdin, output.open("wb") as stdout:
            if self._terminated_by:
                raise BootError("it was terminated first")
            # No new process group: the agent calls setsid, which a group's leader may not.
            self._process = subprocess.Popen(
                [*command, *arguments],
                cwd=self._directory,
                env=self._layout.clean_environment(self._directory / "home"),
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.STDOUT,
            )
            return self._process

    def _first_process(self) -> int | None:
        return self._process.pid if self._process and self._process.poll() is None else None

    def _has_processes(self) -> bool:
        return self._first_process() is not None or bool(processes.of_machine(self.id, None))

    def _kill(self) -> None:
        processes.kill_all(self.id, self._first_process())
        if self._process:
            self._process.wait()


class Machines:
    """Every machine that was ever launched, oldest first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_id: dict[str, Machine] = {}

    def start(self, machine: Machine) -> None:
        with self._lock:
            self._by_id[machine.id] = machine
        threading.Thread(target=machine.live, name=machine.id, daemon=True).start()

    def get(self, name: str) -> Machine | None:
        with self._lock:
            return self._by_id.get(name)

    def all(self) -> list[Machine]:
        with self._lock:
            return list(self._by_id.values())
