"""The command line, and whether this host has what it asks for."""

import argparse
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from harness.failure import HarnessError
from harness.layout import EMULATOR_PORTS


@dataclass(frozen=True)
class Options:
    emulator: str
    tools: Path
    dist: Path
    engine: str
    var_file: Path | None
    command: list[str]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(64, f"error: {message}\n")


def parse(arguments: list[str]) -> Options:
    parser = Parser(
        prog="run.sh",
        allow_abbrev=False,
        description="Deploys infra/ on an AWS emulator and runs a command against it.",
        epilog="After `--` comes the command. Without one you get a shell.",
    )
    parser.add_argument("--emulator", choices=list(EMULATOR_PORTS), default="localstack")
    parser.add_argument(
        "--tools", type=Path, required=True, metavar="DIR", help="what scripts/tools.sh installed"
    )
    parser.add_argument(
        "--dist", type=Path, required=True, metavar="DIR", help="what `make dist` built"
    )
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument(
        "--var-file", type=Path, metavar="FILE", help="values for root/variables.tf"
    )
    split = arguments.index("--") if "--" in arguments else len(arguments)
    given = parser.parse_args(arguments[:split])
    return Options(
        emulator=given.emulator,
        tools=given.tools.resolve(),
        dist=given.dist.resolve(),
        engine=given.engine,
        var_file=given.var_file.resolve() if given.var_file else None,
        command=arguments[split + 1 :],
    )


def check(options: Options) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise HarnessError("this runs only on x86-64 Linux", "see localstack/compose.yaml")

    sets = ["engines", "aws-provider", "emulators"]
    if options.emulator == "localstack":
        sets.append("localstack")
    for name in sets:
        if not (options.tools / name / ".installed").is_file():
            raise HarnessError(
                f"the tool set '{name}' is not in {options.tools}",
                f"scripts/tools.sh {options.tools} {' '.join(sets)}",
            )
    if not shutil.which("git"):
        raise HarnessError("git is not on PATH")

    for name in ["tfleet-agent", "lambda.zip"]:
        if not (path := options.dist / "x86_64" / name).is_file():
            raise HarnessError(f"{path} is missing", "`make dist` builds it")
    if options.var_file and not options.var_file.is_file():
        raise HarnessError(f"there is no file {options.var_file}")
