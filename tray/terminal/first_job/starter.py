"""The first job of a new shell: it reports its environment, and becomes what it is then told to.

It runs as a script of its own, on the standard library alone. Both messages go through pipes, so
that a secret is in no file and no command line, and so that nothing starts once we have gone.
"""

import contextlib
import json
import os
import resource
import signal
import sys
from typing import Any


def main(job: str) -> None:
    # Python has changed these, and what it starts would inherit that.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        order = _report_and_wait(job)
    except (OSError, ValueError):
        return  # it was called off
    try:
        os.chdir(order["folder"])
        _set_limits(order)
        os.execvpe(order["argv"][0], order["argv"], order["environment"])
    except OSError as error:
        sys.exit(f"claude-tray: {error.strerror}: {error.filename}")


def _report_and_wait(job: str) -> Any:
    # Opened without blocking, which fails or reads nothing once claude-tray has gone.
    with (
        open(os.open(f"{job}.order", os.O_RDONLY | os.O_NONBLOCK), "rb") as order,
        open(os.open(f"{job}.report", os.O_WRONLY | os.O_NONBLOCK), "wb") as report,
    ):
        os.unlink(job)  # only one shell can do this, and so claim the job
        os.set_blocking(order.fileno(), True)
        os.set_blocking(report.fileno(), True)
        report.write(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}).encode())
        report.write(b"\n")
        report.flush()
        return json.load(order)


def _set_limits(order: Any) -> None:
    """Set the umask, niceness and limits, as far as the system allows. None can give more power."""
    if order["umask"] is not None:
        os.umask(order["umask"])
    for name, soft, hard in order["resources"]:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            which = getattr(resource, name)
            hard = _lower(hard, resource.getrlimit(which)[1])
            resource.setrlimit(which, (_lower(soft, hard), hard))
    if order["niceness"] is not None:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, order["niceness"])


def _lower(wanted: int | None, most: int) -> int:
    if wanted is None:
        return most
    return wanted if most == resource.RLIM_INFINITY else min(wanted, most)


if __name__ == "__main__":
    main(sys.argv[1])
