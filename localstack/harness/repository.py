"""The git repository that the fleet's webhooks are about."""

import shutil
import subprocess

from harness.deployment import LEFTOVERS
from harness.failure import HarnessError
from harness.layout import PROJECT, Layout


def create(layout: Layout) -> None:
    shutil.copytree(PROJECT / "examples/hello", layout.repository / "hello", ignore=LEFTOVERS)
    environment = layout.clean_environment(layout.work / "deployer") | {"GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in (
        ["init", "--initial-branch=main"],
        # Set in the repository, so that anyone can commit there with no set-up of their own.
        ["config", "user.name", "tfleet"],
        ["config", "user.email", "tfleet@example.com"],
        ["config", "commit.gpgSign", "false"],
        ["add", "."],
        ["commit", "--message=Add hello"],
    ):
        command = ["git", *arguments]
        done = subprocess.run(
            command, cwd=layout.repository, env=environment, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise HarnessError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
