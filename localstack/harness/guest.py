"""Runs the user's command, or a shell, against the deployed fleet."""

import os
import shutil
import signal
import subprocess
import sys
import termios

from harness.deployment import aws_environment
from harness.failure import HarnessError
from harness.layout import API_PORT, SHIM_PORT, WEBHOOK_PORT, Layout, url
from harness.namespace import shell_status

BANNER = """
tfleet is deployed on {emulator}. Only loopback exists here, and `exit` ends it all. Try:

  tfleet apply examples/hello --auto-approve
  tfleet apply examples/hello --auto-approve --tag provider=microvm
  examples/send-webhook.sh $TFLEET_WEBHOOK_URL <(echo $TFLEET_WEBHOOK_SECRET) delivery-1 \\
    '{{"repository": "infra", "operation": "apply", "ref": "main", "dir": "hello"}}'
  curl $TFLEET_SHIM_URL/_shim/machines
"""


def environment(emulator: str, layout: Layout, token: str, webhook_secret: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not _misleads(name)}
    return {
        **kept,
        **aws_environment(emulator),
        **layout.engine_settings(),
        "PATH": f"{layout.engines}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "TFLEET_URL": url(API_PORT),
        "TFLEET_TOKEN": token,
        "TFLEET_WEBHOOK_URL": url(WEBHOOK_PORT),
        "TFLEET_WEBHOOK_SECRET": webhook_secret,
        "TFLEET_REPOSITORY": str(layout.repository),
        "TFLEET_EMULATOR": emulator,
        "TFLEET_EMULATOR_LOGS": str(layout.logs),
        "TFLEET_SHIM_URL": url(SHIM_PORT),
        "TFLEET_DEPLOYMENT": str(layout.deployment),
    }


def _misleads(name: str) -> bool:
    """Whether a variable would lead to a real account, a proxy or another root's data."""
    proxies = ("http_proxy", "https_proxy", "all_proxy")
    other_root = ("TF_DATA_DIR", "TF_WORKSPACE")
    return name.startswith("AWS_") or name.lower() in proxies or name in other_root


def run_command(command: list[str], variables: dict[str, str]) -> int:
    # Ctrl-C is the command's to handle. Unlike an ignored signal, a handler is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        # Descriptors stay open for the sake of make's job server.
        return shell_status(subprocess.call(command, env=variables, close_fds=False))
    except OSError as error:
        raise HarnessError(f"could not run {command[0]}: {error.strerror}") from error


def run_shell(emulator: str, layout: Layout, variables: dict[str, str]) -> int:
    print(BANNER.format(emulator=emulator), file=sys.stderr)
    # No start-up files, which might aim TFLEET_URL or AWS_* back at the real thing.
    shell = [shutil.which("bash") or "/bin/bash", "--noprofile", "--norc"]
    own = {"PS1": f"({emulator}) \\w\\$ ", "HISTFILE": str(layout.work / "history")}
    if os.isatty(0):
        _take_terminal()
    return run_command(shell, variables | own)


def _take_terminal() -> None:
    """Job control needs a foreground process group that has an id inside the namespace."""
    # From the background, this waits as any program would until it is brought forward.
    termios.tcdrain(0)
    previous = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpgrp())
    signal.signal(signal.SIGTTOU, previous)
