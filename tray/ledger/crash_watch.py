"""A small watcher process records the tray's end if the tray crashes or is killed.

Without that, a later power cut would look as if the tray had watched every session until then,
and a session could come back in a permission mode that its user had left in the meantime.

The watcher is a shell that waits for its pipe from the tray to close, and then runs this module.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from tray.base.this_computer import Clock
from tray.ledger.ledger import Ledger
from tray.store.database import Store
from tray.store.table import Notes

# A shell does the waiting, since a second Python would cost ten times the memory.
# It ignores the signals of a logout, which may reach it before the tray has ended.
_WATCHER_SCRIPT = """
trap '' HUP TERM
read -r nothing
exec "$PYTHON" -P -m tray.ledger.crash_watch "$TRAY"
"""


@contextlib.contextmanager
def watching_for_crash(tray: str) -> Iterator[None]:
    """Start a shell that waits during the block, and records the tray's end if this process dies.

    `tray` is the process key of this process. The shell is killed only if the block finishes
    normally. After an exception it is left running on purpose, so that it records the crash.
    """
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER_SCRIPT],
        # Python's path stays off the command line, where `pkill -f claude-tray` would match it.
        env={**os.environ, "PYTHON": sys.executable, "TRAY": tray},
        stdin=subprocess.PIPE,  # the kernel closes the pipe however this process ends
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,  # a signal to the tray's process group must not reach the watcher
    )
    yield
    watcher.kill()
    watcher.communicate()


def _record_end_of_tray(tray_process_key: str) -> None:
    """Store the present time as the tray's end, in each running record that this tray watched."""
    store = Store()
    ledger = Ledger(store, Notes(store), Clock())
    ledger.tray_process_key = tray_process_key
    ledger.note_end_of_tray()


if __name__ == "__main__":
    _record_end_of_tray(sys.argv[1])
