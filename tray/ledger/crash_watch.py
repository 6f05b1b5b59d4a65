"""A small process that notes the tray's end if the tray crashes or is killed.

Without that note, a later power cut would look as if the tray had watched every session until
then, and a session could come back in a mode that its user had left in the meantime.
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
_WAIT_THEN_NOTE = """
trap '' HUP TERM
read -r nothing
exec "$PYTHON" -P -m tray.ledger.crash_watch "$TRAY"
"""


@contextlib.contextmanager
def standing_by(tray: str) -> Iterator[None]:
    """Have the end of this process noted, unless the block finishes. `tray` is its key."""
    witness = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_THEN_NOTE],
        # Python's path stays off the command line, where `pkill -f claude-tray` would match it.
        env={**os.environ, "PYTHON": sys.executable, "TRAY": tray},
        stdin=subprocess.PIPE,  # the kernel closes it however we end
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,  # a signal to our process group must not reach it
    )
    yield
    witness.kill()
    witness.communicate()


def _note_the_end_of(tray: str) -> None:
    store = Store()
    ledger = Ledger(store, Notes(store), Clock())
    ledger.tray = tray
    ledger.note_end_of_tray()


if __name__ == "__main__":
    _note_the_end_of(sys.argv[1])
