"""What run.sh runs: checks the host, then does everything else inside a namespace."""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import namespace, options, stack
from harness.failure import HarnessError
from harness.layout import Layout


def main() -> int:
    chosen = options.parse(sys.argv[1:])
    work = Path(tempfile.mkdtemp(prefix="tfleet-")).resolve()
    try:
        options.check(chosen)
        layout = Layout(work, chosen.tools, chosen.dist)
        return namespace.run(layout.hosts, lambda: stack.run(chosen, layout))
    except HarnessError as error:
        error.report()
        return 1
    finally:
        shutil.rmtree(work, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
