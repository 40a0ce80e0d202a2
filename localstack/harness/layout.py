"""Where everything is, on loopback and on disk."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
PROJECT = HERE.parent

PREFIX = "tfleet"
ACCOUNT = "000000000000"
REGION = "us-east-1"
# Both emulators take this as the key id and the secret of the account's root user.
ROOT_KEY = "test"

# The network namespace is ours alone, so fixed ports never collide.
LOCALSTACK_PORT = 4566
MINISTACK_PORT = 4567
SHIM_PORT = 4568
API_PORT = 4569
WEBHOOK_PORT = 4570
EMULATOR_PORTS = {"localstack": LOCALSTACK_PORT, "ministack": MINISTACK_PORT}


def url(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def endpoints(emulator: str) -> dict[str, str]:
    """The variables that aim an AWS SDK at the emulators."""
    port = EMULATOR_PORTS[emulator]
    return {
        "AWS_ENDPOINT_URL": url(port),
        "AWS_ENDPOINT_URL_DYNAMODB": url(MINISTACK_PORT),
        "AWS_ENDPOINT_URL_LAMBDA_MICROVMS": url(MINISTACK_PORT),
        # S3 Control puts the account id in front of the host, which must therefore be a name.
        "AWS_ENDPOINT_URL_S3_CONTROL": f"http://localhost:{port}",
    }


@dataclass(frozen=True)
class Layout:
    work: Path
    tools: Path
    dist: Path

    @property
    def hosts(self) -> Path:
        return self.work / "hosts"

    @property
    def logs(self) -> Path:
        return self.work / "logs"

    @property
    def repository(self) -> Path:
        return self.work / "repository"

    @property
    def deployment(self) -> Path:
        # As deep as in the checkout, so that the root's module paths hold.
        return self.work / "project/localstack/root"

    @property
    def cli_config(self) -> Path:
        return self.work / "cli.tfrc"

    @property
    def engines(self) -> Path:
        return self.tools / "engines/bin"

    @property
    def agent(self) -> Path:
        return self.dist / "x86_64/tfleet-agent"

    def clean_environment(self, home: Path) -> dict[str, str]:
        """What a process needs to run an engine and git, and nothing of the caller's."""
        # Providers make sockets there, whose paths must be short.
        temporary = self.work / "tmp"
        for directory in (home, temporary):
            directory.mkdir(parents=True, exist_ok=True)
        git = Path(shutil.which("git") or "/usr/bin/git").parent
        path = dict.fromkeys([str(self.engines), str(git), "/usr/bin", "/bin"])
        return {
            "PATH": os.pathsep.join(path),
            "HOME": str(home),
            "TMPDIR": str(temporary),
            **self.engine_settings(),
        }

    def engine_settings(self) -> dict[str, str]:
        return {
            "TF_CLI_CONFIG_FILE": str(self.cli_config),
            "CHECKPOINT_DISABLE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
