"""The variables that run a Python program under libfaketime, with a shifted clock.

A process that is killed under libfaketime leaves a lock in /dev/shm, which is named after its pid.
The `faketime` command refuses to start when that pid recurs. The library does not mind, so the
tests preload it themselves.
"""

from pathlib import Path

from support.world import need


def variables():
    """Return the variables. The caller adds FAKETIME or FAKETIME_TIMESTAMP_FILE."""
    need("faketime")
    return {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "PYTHONPATH": str(Path(__file__).parents[1] / "doubles/faketime_site"),
    }
