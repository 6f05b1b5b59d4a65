"""What `doctor` says of the terminals."""

import sys
from collections.abc import Iterator, Sequence

from tray.base import paths
from tray.base.text import count, listed, version_key
from tray.model import Check, Session
from tray.terminal import KITTY, Survey
from tray.terminal.tmux import installed


def examine(sessions: Sequence[Session], survey: Survey) -> Iterator[Check]:
    yield _tmux()
    in_kitty = [session for session in sessions if session.terminal == KITTY]
    if in_kitty or paths.which(KITTY):
        yield _kitty(in_kitty)
    for trouble in survey.troubles:
        found = f"{trouble.cause} on {paths.tilde(trouble.socket)}"
        yield Check("terminal", "problem", found, "Until that has passed, the icon is never green.")


def _tmux() -> Check:
    version, fix = installed.version(), f"Install tmux {installed.OLDEST} or newer."
    if version is None:
        found = "not found: sessions of a plain terminal are watched, but never mended"
        return Check("tmux", "problem", found, fix)
    if version_key(version) < version_key(installed.OLDEST):
        return Check("tmux", "problem", f"{version} is too old", fix)
    return Check("tmux", "ok", version)


def _kitty(sessions: Sequence[Session]) -> Check:
    """Someone who runs tmux inside it needs no socket."""
    folder = "${TMPDIR}" if sys.platform == "darwin" else "${XDG_RUNTIME_DIR}"
    fix = (
        "Add these two lines to ~/.config/kitty/kitty.conf, and start kitty again:\n"
        f"allow_remote_control socket-only\nlisten_on unix:{folder}/kitty"
    )
    if cut_off := [session.title for session in sessions if not session.pane]:
        found = f"its socket is off, so these cannot be reconnected: {listed(cut_off)}"
        return Check(KITTY, "warning", found, fix)
    if sessions:
        return Check(KITTY, "ok", f"its socket is on, with {count(len(sessions), 'session')}")
    return Check(KITTY, "ok", "no session runs straight in it; one that does needs its socket", fix)
