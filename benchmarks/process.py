"""What a whole process costs."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
EVENHAND = [sys.executable, "-m", "evenhand"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # peak resident memory
    errors: str  # standard error


def measure(command: list[object], *, status: int = 0, cap_megabytes: int = 0) -> Cost:
    """Runs the command, which must exit with `status`.

    Linux starts a child's peak memory at its parent's, so a small process does the launching.
    """
    launcher = [sys.executable, __file__, str(cap_megabytes), *map(str, command)]
    done = subprocess.run(launcher, capture_output=True, text=True, cwd=ROOT)
    if done.returncode != status:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return Cost(*json.loads(done.stdout), done.stderr)


def _launch(cap_megabytes: int, command: list[str]) -> int:
    if cap_megabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (cap_megabytes * 10**6,) * 2)
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6]))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(int(sys.argv[1]), sys.argv[2:]))
