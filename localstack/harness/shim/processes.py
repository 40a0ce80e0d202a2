"""Finds and kills the processes of one machine, also those whose parent has died."""

import contextlib
import os
import signal
import time
from pathlib import Path


def of_machine(machine: str, first: int | None) -> set[int]:
    """The first process, those that carry the agent's mark, and all that descend from either."""
    mark = f"TFLEET_MACHINE={machine}".encode()
    parents: dict[int, int] = {}
    found: set[int] = set()
    for directory in Path("/proc").glob("[0-9]*"):
        # A process may end under our eyes, and an agent keeps its environment private.
        with contextlib.suppress(OSError):
            state, parent = (directory / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state in (b"Z", b"X"):
                continue
            process = int(directory.name)
            parents[process] = int(parent)
            if process == first or mark in (directory / "environ").read_bytes().split(b"\0"):
                found.add(process)
    while children := {child for child, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def kill_all(machine: str, first: int | None) -> None:
    while doomed := of_machine(machine, first):
        # All stop first, as in a power cut, so that no agent lives to report its engine's death.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in sorted(doomed):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, number)
        time.sleep(0.01)
