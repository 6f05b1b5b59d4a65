"""Runs claude-tray through reboots, logouts and power cuts in a virtual machine. Needs root."""

import argparse
import contextlib
import functools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from .expectations import Guest
from .log import elapsed, logging_to, say
from .machine import Stuck
from .prepare import HERE, build_image, host, locked, saved_machine
from .scenarios import SCENARIOS


def parse_arguments():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="tests/reboot/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="SCENARIO", help="with none, all of them")
    add("--list", action="store_true", help="describe the scenarios, and run none")
    add("--checkout", type=Path, default=HERE.parents[1], metavar="DIR",
        help="the checkout to test (default: %(default)s)")  # fmt: skip
    add("--image", type=Path, default=cache / "claude-tray-reboot", metavar="DIR",
        help="where the guest and the evidence are kept (default: %(default)s)")  # fmt: skip
    add("--jobs", type=int, default=2, metavar="N", help="scenarios at a time (default: 2)")
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.names if name not in SCENARIOS]:
        parser.error(f"no scenario is called {', '.join(unknown)}; --list names them")
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not (given.checkout / "tray").is_dir():
        parser.error(f"{given.checkout} is not a checkout of claude-tray")
    return given


def play(name, guest):
    say(f"== {name}: {SCENARIOS[name].__doc__}")
    try:
        guest.power_on("-loadvm", "ready")
        SCENARIOS[name](guest)
    except Exception as error:  # such as a KeyError for a session that did not come back
        guest.check(False, "it could not go on", repr(error))
        if not isinstance(error, Stuck):
            traceback.print_exc(file=sys.stdout)
    with contextlib.suppress(Stuck, OSError, AttributeError):  # qemu may be gone, or never came
        guest.keep_evidence()
    verdict = "FAILED" if guest.failures else "passed"
    say(f"== {name} {verdict} in {elapsed():.0f} s; evidence in {guest.folder}")


def run(image, ready, name):
    """Whether the scenario passed, and its log."""
    folder = image / "runs" / name
    with locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        shutil.copy(ready / "disk.qcow2", folder)
        guest = Guest(image, ready / "payload.img", folder)
        try:
            with logging_to(folder / "scenario.log"):
                play(name, guest)
        finally:
            guest.pull_the_plug()
            (folder / "disk.qcow2").unlink()
        return not guest.failures, (folder / "scenario.log").read_text()


def run_side_by_side(image, ready, names, jobs):
    """How many passed."""
    say(f"running {len(names)} of {len(SCENARIOS)} scenarios, {jobs} at a time")
    passes = 0
    # Forked workers inherit the handler for SIGTERM, which leaving the pool sends them. They leave
    # Ctrl+C to this process.
    forking = multiprocessing.get_context("fork")
    with forking.Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        for passed, log in pool.imap_unordered(functools.partial(run, image, ready), names):
            print(f"\n{log}", end="", flush=True)
            passes += passed
    return passes


def main():
    given = parse_arguments()
    if given.list:
        print("\n".join(f"{name:24}{one.__doc__}" for name, one in SCENARIOS.items()))
        return 0
    if os.geteuid() != 0:
        return "tests/reboot/run needs root, to build the guest in a chroot. Run it with sudo."
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that qemu is ended too
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    image, names = given.image.resolve(), [*dict.fromkeys(given.names or SCENARIOS)]
    try:
        host(HERE / "install-packages")
        build_image(image)
        ready = saved_machine(image, given.checkout.resolve())
    except (Stuck, subprocess.CalledProcessError) as error:
        return f"The guest could not be prepared: {error}"
    passes = run_side_by_side(image, ready, names, min(given.jobs, len(names)))
    print(f"\n{passes} passed, {len(names) - passes} failed")
    return int(passes < len(names))


if __name__ == "__main__":
    sys.exit(main())
