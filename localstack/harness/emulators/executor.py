"""A LocalStack plugin that runs Lambda functions as child processes, in place of containers."""

import os
from pathlib import Path
from typing import Any

from localstack.services.lambda_.invocation.lambda_models import FunctionVersion, InvocationResult
from localstack.services.lambda_.invocation.plugins import RuntimeExecutorPlugin
from localstack.services.lambda_.invocation.runtime_executor import RuntimeExecutor

from harness.emulators.runtime_api import Invocation, Sandbox

INHERITED = ("PATH", "AWS_ENDPOINT_URL_", "AWS_EC2_METADATA_DISABLED")


class ProcessExecutor(RuntimeExecutor):  # type: ignore[misc]
    _sandbox: Sandbox | None = None
    _environment: dict[str, str]

    @classmethod
    def prepare_version(cls, function_version: FunctionVersion) -> None:
        function_version.config.code.prepare_for_execution()

    @classmethod
    def cleanup_version(cls, function_version: FunctionVersion) -> None:
        """LocalStack removes the unpacked code itself."""

    def get_address(self) -> str:
        return "127.0.0.1"

    def get_endpoint_from_executor(self) -> str:
        return "127.0.0.1"

    def get_runtime_endpoint(self) -> str:
        # Only LocalStack's own init program would call it.
        return "http://127.0.0.1"

    def get_logs(self) -> str:
        return self._sandbox.new_output() if self._sandbox else ""

    def start(self, env_vars: dict[str, Any]) -> None:
        inherited = {key: value for key, value in os.environ.items() if key.startswith(INHERITED)}
        # Some of LocalStack's values are numbers.
        self._environment = inherited | {key: str(value) for key, value in env_vars.items()}
        self._live_sandbox()

    def invoke(self, payload: dict[str, str]) -> InvocationResult:
        sandbox = self._live_sandbox()
        invocation = Invocation(
            request_id=payload["invoke-id"],
            function_arn=payload["invoked-function-arn"],
            trace_id=payload["trace-id"],
            event=(payload["payload"] or "{}").encode(),
            timeout=self.function_version.config.timeout,
        )
        outcome = sandbox.invoke(invocation)
        logs = sandbox.new_output()
        if outcome.is_error:
            logs += outcome.body.decode(errors="replace") + "\n"
        return InvocationResult(invocation.request_id, outcome.body, outcome.is_error, logs)

    def stop(self) -> None:
        if self._sandbox:
            self._sandbox.stop()

    def _live_sandbox(self) -> Sandbox:
        """After a crash or a timeout the next invocation gets a new process, as on AWS."""
        if not self._sandbox or not self._sandbox.alive:
            self.stop()
            code = Path(self.function_version.config.code.get_unzipped_code_location())
            self._sandbox = Sandbox(code, self._environment)
        return self._sandbox


class ProcessPlugin(RuntimeExecutorPlugin):  # type: ignore[misc]
    name = "process"

    def load(self, *_args: object, **_kwargs: object) -> type[ProcessExecutor]:
        return ProcessExecutor
