"""Starts the emulators and the shim. They end with the namespace."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from harness import web
from harness.failure import HarnessError
from harness.layout import HERE, LOCALSTACK_PORT, MINISTACK_PORT, SHIM_PORT, Layout, url

START_TIMEOUT = 180

# Functions inherit these from the emulator. Nothing else leads them to the shim.
THROUGH_THE_SHIM = {
    f"AWS_ENDPOINT_URL_{service}": url(SHIM_PORT) for service in ("EC2", "LAMBDA_MICROVMS", "STS")
}


@dataclass(frozen=True)
class Service:
    name: str
    process: subprocess.Popen[bytes]
    port: int
    health_path: str

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while time.monotonic() < deadline:
            if self.process.poll() is not None:
                raise HarnessError(f"{self.name} exited with status {self.process.returncode}")
            with contextlib.suppress(*web.UNREACHABLE):
                if web.send(self.port, web.Request("GET", self.health_path), timeout=10).ok:
                    return
            time.sleep(0.1)
        raise HarnessError(f"{self.name} was not ready after {START_TIMEOUT} s")


def start(emulator: str, layout: Layout) -> list[Service]:
    # Beside LocalStack, MiniStack would refuse the role credentials that LocalStack issues.
    services = [_ministack(layout, enforce_iam=emulator == "ministack"), _shim(emulator, layout)]
    if emulator == "localstack":
        services.append(_localstack(layout))
    return services


def _ministack(layout: Layout, enforce_iam: bool) -> Service:
    settings = {
        **THROUGH_THE_SHIM,
        # MiniStack gives its functions no endpoint unless it has one itself.
        "AWS_ENDPOINT_URL": url(MINISTACK_PORT),
        "AUTH": "true" if enforce_iam else "false",
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(MINISTACK_PORT),
        "MINISTACK_HOST": "127.0.0.1",
        "LAMBDA_EXECUTOR": "local",
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
    }
    command = [str(layout.tools / "emulators/bin/python"), "-m", "harness.emulators.run_ministack"]
    process = _spawn("ministack", command, settings, layout)
    return Service("MiniStack", process, MINISTACK_PORT, "/_ministack/health")


def _localstack(layout: Layout) -> Service:
    plugins = layout.work / "plugins"
    _register_executor(plugins)
    settings = {
        **THROUGH_THE_SHIM,
        # LocalStack's own DynamoDB is a Java program that it would have to download.
        "AWS_ENDPOINT_URL_DYNAMODB": url(MINISTACK_PORT),
        "FILESYSTEM_ROOT": str(layout.work / "localstack/root"),
        "OVERRIDE_IN_DOCKER": "0",
        "GATEWAY_LISTEN": f"127.0.0.1:{LOCALSTACK_PORT}",
        "GATEWAY_SERVER": "hypercorn",
        "LOCALSTACK_HOST": f"localhost:{LOCALSTACK_PORT}",
        "DISABLE_EVENTS": "1",
        "SKIP_SSL_CERT_DOWNLOAD": "1",
        "DNS_ADDRESS": "0",
        "SQS_ENDPOINT_STRATEGY": "off",
        "S3_SKIP_SIGNATURE_VALIDATION": "0",
        "LAMBDA_RUNTIME_EXECUTOR": "process",
        "PYTHONPATH": f"{HERE}:{plugins}",
    }
    command = [
        str(layout.tools / "localstack/bin/python"),
        "-m",
        "harness.emulators.run_localstack",
    ]
    process = _spawn("localstack", command, settings, layout)
    return Service("LocalStack", process, LOCALSTACK_PORT, "/_localstack/health")


def _register_executor(plugins: Path) -> None:
    """LocalStack finds plugins by the entry points of the distributions on its path."""
    distribution = plugins / "tfleet_executor-0.dist-info"
    distribution.mkdir(parents=True)
    (distribution / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: tfleet-executor\nVersion: 0\n"
    )
    (distribution / "entry_points.txt").write_text(
        "[localstack.lambda.runtime_executor]\nprocess = harness.emulators.executor:ProcessPlugin\n"
    )


def _shim(emulator: str, layout: Layout) -> Service:
    places = [str(layout.work), str(layout.tools), str(layout.dist)]
    command = [sys.executable, "-m", "harness.shim", emulator, *places]
    process = _spawn("shim", command, {}, layout)
    return Service("the shim", process, SHIM_PORT, "/_shim/machines")


def _spawn(
    name: str, command: list[str], settings: dict[str, str], layout: Layout
) -> subprocess.Popen[bytes]:
    home = layout.work / name
    common = {
        "PYTHONPATH": str(HERE),
        # Keeps compiled files out of the checkout.
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
    }
    with (layout.logs / f"{name}.log").open("wb") as output:
        return subprocess.Popen(
            command,
            cwd=home,
            env={**layout.clean_environment(home), **common, **settings},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Out of the reach of Ctrl-C.
            start_new_session=True,
        )
