"""This script is a new shell's first job: it reports its environment, and then runs its order.

It runs on the standard library alone. The report and the order go through named pipes, so that no
secret is in a file or on a command line, and so that nothing starts once claude-tray has exited.
"""

import contextlib
import json
import os
import resource
import signal
import sys
from typing import Any


def main(job_path: str) -> None:
    """Report to claude-tray, wait for the order, and replace this process with its program.

    `job_path` is the first job's script, beside which its pipes lie. Returns if the job is called
    off, and exits with a message if the program cannot be run.
    """
    # Python has changed how these signals are handled, and the program would inherit that.
    for signal_number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)

    try:
        order = _report_and_wait(job_path)
    except (OSError, ValueError):
        return  # the job was called off

    try:
        os.chdir(order["folder"])
        _set_limits(order)
        os.execvpe(order["argv"][0], order["argv"], order["environment"])
    except OSError as error:
        sys.exit(f"claude-tray: {error.strerror}: {error.filename}")


def _report_and_wait(job_path: str) -> Any:
    """Claim the first job by deleting its script, send the report, and wait for the order.

    The report is this process's pid and environment. Returns the parsed order. Raises OSError or
    ValueError if the job was called off, or if another shell has claimed it.
    """
    # The pipes are opened without blocking, which fails or reads nothing if claude-tray has gone.
    with (
        open(os.open(f"{job_path}.order", os.O_RDONLY | os.O_NONBLOCK), "rb") as order,
        open(os.open(f"{job_path}.report", os.O_WRONLY | os.O_NONBLOCK), "wb") as report,
    ):
        os.unlink(job_path)  # only one shell can do this, and so claim the job
        os.set_blocking(order.fileno(), True)
        os.set_blocking(report.fileno(), True)
        report.write(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}).encode())
        report.write(b"\n")
        report.flush()
        return json.load(order)


def _set_limits(order: Any) -> None:
    """Set this process's umask, niceness and limits from the order, as far as the system allows.

    A hard limit is never raised, and a limit or niceness that cannot be set is skipped silently.
    """
    if order["umask"] is not None:
        os.umask(order["umask"])
    for name, soft, hard in order["resources"]:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            limit = getattr(resource, name)
            _, current_hard = resource.getrlimit(limit)
            hard = _capped(hard, current_hard)
            resource.setrlimit(limit, (_capped(soft, hard), hard))
    if order["niceness"] is not None:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, order["niceness"])


def _capped(wanted: int | None, ceiling: int) -> int:
    """Return the wanted resource limit, but no more than the ceiling. None means unlimited."""
    if wanted is None:
        return ceiling
    return wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)


if __name__ == "__main__":
    main(sys.argv[1])
