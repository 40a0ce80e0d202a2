"""The whole run, as it happens inside the namespace."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator

from harness import diagnosis, guest, repository, services
from harness.aws import Emulator
from harness.deployment import Deployment
from harness.failure import HarnessError
from harness.layout import EMULATOR_PORTS, Layout
from harness.options import Options

INTERRUPTED = 128 + signal.SIGINT


def run(options: Options, layout: Layout) -> int:
    emulator = Emulator(EMULATOR_PORTS[options.emulator])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        variables = _deploy(options, emulator, layout)
    except KeyboardInterrupt:
        return INTERRUPTED
    except HarnessError:
        diagnosis.print_logs(emulator, layout)
        print(file=sys.stderr)
        raise

    if not options.command:
        return guest.run_shell(options.emulator, layout, variables)
    status = guest.run_command(options.command, variables)
    if status not in (0, INTERRUPTED):
        diagnosis.print_logs(emulator, layout)
        print(f"\nerror: {options.command[0]} exited with status {status}", file=sys.stderr)
    return status


def _deploy(options: Options, emulator: Emulator, layout: Layout) -> dict[str, str]:
    """Returns the environment in which to use the fleet."""
    layout.logs.mkdir()
    deployment = Deployment(options.emulator, options.engine, layout)
    with _step(f"Starting {options.emulator}"):
        started = services.start(options.emulator, layout)
        repository.create(layout)
        deployment.prepare(options.var_file)
        for service in started:
            service.wait_until_ready()
    with _step(f"Applying infra/ with {options.engine}"):
        deployment.apply()
    with _step("Checking that a second plan is empty"):
        deployment.check_settled()
        outputs = deployment.save_outputs()
    token = emulator.read_object(f"{outputs['secrets']}/admin-token")
    secret = emulator.read_object(f"{outputs['secrets']}/webhook-infra")
    return guest.environment(options.emulator, layout, token, secret)


@contextlib.contextmanager
def _step(title: str) -> Iterator[None]:
    print(f"{title}...", end="", file=sys.stderr, flush=True)
    began = time.monotonic()
    try:
        yield
    finally:
        print(f" {time.monotonic() - began:.0f} s", file=sys.stderr)
