"""Applies root/ from a copy, so that nothing lands in the checkout."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import identity
from harness.failure import HarnessError
from harness.layout import (
    API_PORT,
    HERE,
    PREFIX,
    PROJECT,
    REGION,
    ROOT_KEY,
    Layout,
    endpoints,
    url,
)

LEFTOVERS = shutil.ignore_patterns(".terraform*", "*.tfstate*")
TIMEOUT = 600
UNATTENDED = ["-input=false", "-no-color"]

# The AWS provider waits for AWS's eventual consistency: 25 s for each queue alone. These settings,
# meant for its own recorded tests, drop the pauses between its polls. It still makes every call.
NO_PAUSES = {"VCR_MODE": "REPLAY_ONLY", "VCR_PATH": "/nonexistent"}
# It would spend much of each start collecting garbage.
LAZY_COLLECTOR = {"GOGC": "400"}


def aws_environment(emulator: str) -> dict[str, str]:
    return {
        **endpoints(emulator),
        "AWS_ACCESS_KEY_ID": ROOT_KEY,
        "AWS_SECRET_ACCESS_KEY": ROOT_KEY,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    }


@dataclass(frozen=True)
class Deployment:
    emulator: str
    engine: str
    layout: Layout

    def prepare(self, var_file: Path | None) -> None:
        """Does all that needs no emulator."""
        root = self.layout.deployment
        shutil.copytree(HERE / "root", root, ignore=LEFTOVERS)
        shutil.copytree(PROJECT / "infra", root.parent.parent / "infra", ignore=LEFTOVERS)
        # In files that the engine loads unasked, so that a later apply needs no arguments.
        harness = {
            "prefix": PREFIX,
            "dist": str(self.layout.dist),
            "api_url": url(API_PORT),
            "repository": str(self.layout.repository),
            "endpoints": endpoints(self.emulator),
            "identity_key": identity.make_key(self.layout),
        }
        (root / "terraform.tfvars.json").write_text(json.dumps({"harness": harness}, indent=2))
        if var_file:
            suffix = ".json" if var_file.suffix == ".json" else ""
            shutil.copyfile(var_file, root / f"given.auto.tfvars{suffix}")

        paths = (self.layout.tools / name for name in ("engines/plugins", "aws-provider/launchers"))
        mirrors = "".join(f"  filesystem_mirror {{ path = {json.dumps(str(p))} }}\n" for p in paths)
        self.layout.cli_config.write_text(f"provider_installation {{\n{mirrors}}}\n")
        self._run("init", *UNATTENDED)

    def apply(self) -> None:
        self._run("apply", "-auto-approve", "-parallelism=30", *UNATTENDED)

    def check_settled(self) -> None:
        self._run("plan", "-detailed-exitcode", "-parallelism=30", *UNATTENDED)

    def save_outputs(self) -> dict[str, Any]:
        text = self._run("output", "-json")
        (self.layout.deployment / "outputs.json").write_text(text)
        return {name: output["value"] for name, output in json.loads(text).items()}

    def _run(self, command: str, *arguments: str) -> str:
        environment = self.layout.clean_environment(self.layout.work / "deployer")
        log = self.layout.logs / f"{self.engine}-{command}.log"
        try:
            with log.open("wb") as output:
                done = subprocess.run(
                    [self.layout.engines / self.engine, command, *arguments],
                    cwd=self.layout.deployment,
                    env={
                        **environment,
                        **aws_environment(self.emulator),
                        **NO_PAUSES,
                        **LAZY_COLLECTOR,
                    },
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=TIMEOUT,
                )
        except subprocess.TimeoutExpired as error:
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
            message = f"`{self.engine} {command}` had not ended after {TIMEOUT} s:\n{tail}"
            raise HarnessError(message) from error
        printed = log.read_text(errors="replace")
        if command == "plan" and done.returncode == 2:
            # All that comes before the first empty line is the refresh.
            changes = printed.partition("\n\n")[2].strip()
            raise HarnessError(f"the plan after the apply is not empty:\n{changes}")
        if done.returncode != 0:
            errors = done.stderr.decode(errors="replace").strip()
            raise HarnessError(f"`{self.engine} {command}` failed:\n{errors}")
        return printed
