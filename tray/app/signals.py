"""What each signal asks of the tray."""

import signal

from tray.desktop.commands import Simple
from tray.setup.instance import POKE

# Ctrl+C is the user's wish. The other two may be a logout, which the ledger should notice.
_ENDINGS = {
    signal.SIGINT: Simple.QUIT,
    signal.SIGTERM: Simple.TERMINATE,
    signal.SIGHUP: Simple.TERMINATE,
}


def commands() -> dict[signal.Signals, Simple]:
    """Less those that it was started to ignore, as under nohup."""
    heeded = {n: ending for n, ending in _ENDINGS.items() if signal.getsignal(n) != signal.SIG_IGN}
    return {**heeded, POKE: Simple.POKED}
