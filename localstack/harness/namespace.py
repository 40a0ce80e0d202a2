"""Runs a function where only loopback exists and no process can outlive it.

Three processes take part. The caller stays outside the process namespace, to clean up. Its child is
the namespace's first process, whose exit makes the kernel kill all the others. That one's child
runs the function, so that reaping orphans never takes an exit status that the function waits for.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.failure import HarnessError
from harness.layout import ACCOUNT

MS_NOSUID_NODEV_NOEXEC = 0xE
MS_BIND = 0x1000
MS_PRIVATE_RECURSIVE = 0x44000
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

libc = ctypes.CDLL(None, use_errno=True)


def run(hosts: Path, function: Callable[[], int]) -> int:
    """Returns the function's result as an exit status. `hosts` is a file to make."""
    hosts.write_text(f"127.0.0.1 localhost {ACCOUNT}.localhost {socket.gethostname()}\n")
    with _explained():
        _enter(hosts)

    # The keyboard's signals reach the whole process group, and are for the function to handle.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    with _terminal_returned():
        first = _fork(lambda: _be_first_process(function))
        stopped_by: list[int] = []

        def stop(number: int, _frame: object) -> None:
            stopped_by.append(number)
            with contextlib.suppress(ProcessLookupError):
                os.kill(first, signal.SIGKILL)

        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, stop)
        _, status = os.waitpid(first, 0)
    return 128 + stopped_by[0] if stopped_by else shell_status(os.waitstatus_to_exitcode(status))


def shell_status(code: int) -> int:
    """Python reports death by signal N as -N, and a shell as 128 + N."""
    return code if code >= 0 else 128 - code


def _enter(hosts: Path) -> None:
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWPID)
    # The user keeps their own id. This process has its privileges until it calls exec.
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount("none", "/", MS_PRIVATE_RECURSIVE)
    _mount(str(hosts), "/etc/hosts", MS_BIND)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _be_first_process(function: Callable[[], int]) -> int:
    libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    with _explained():
        _mount("proc", "/proc", MS_NOSUID_NODEV_NOEXEC)
    child = _fork(function)
    while True:
        ended, status = os.wait()
        if ended == child:
            return shell_status(os.waitstatus_to_exitcode(status))


def _fork(function: Callable[[], int]) -> int:
    if child := os.fork():
        return child
    status = 1
    try:
        status = function()
    except HarnessError as error:
        error.report()
    except Exception:
        traceback.print_exc()
    finally:
        # Never return into the caller's code, whose clean-up is the parent's to do.
        with contextlib.suppress(OSError):
            sys.stderr.flush()
        os._exit(status)


def _mount(source: str, target: str, flags: int) -> None:
    kind = b"proc" if source == "proc" else None
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), target)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HarnessError(
            f"could not set up a user namespace: {error}",
            "this needs unprivileged user namespaces. Check the sysctls user.max_user_namespaces, "
            "kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, "
            "and in a container its seccomp profile",
        ) from error


@contextlib.contextmanager
def _terminal_returned() -> Iterator[None]:
    """A shell inside cannot name our process group, so it cannot hand the terminal back."""
    ours = False
    with contextlib.suppress(OSError):
        ours = os.tcgetpgrp(0) == os.getpgrp()
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            with contextlib.suppress(OSError):
                _take_terminal_if_abandoned()


def _take_terminal_if_abandoned() -> None:
    try:
        os.killpg(os.tcgetpgrp(0), 0)
    except ProcessLookupError:
        os.tcsetpgrp(0, os.getpgrp())
