"""Taking the user to a session in an editor or in the desktop app."""

import os
import re

from tray.base import opening, paths
from tray.base.errors import Refused
from tray.claude.editors import Editor
from tray.model import Session
from tray.terminal import windows

_BETWEEN_PARTS = re.compile(r" [-—–] ")  # as in "cart.py - shop - Visual Studio Code"
_REMARK = re.compile(r" [(\[].*")  # as in "shop (Workspace)"


def show(session: Session, editor: Editor) -> str:
    """Raise the session's window, and only then follow the link to its tab. Raises Refused.

    In the window of another workspace, that link would start a new conversation.
    """
    assert session.pid is not None and session.id is not None
    folder = os.path.basename(session.cwd)
    if windows.raise_window_of(session.pid, lambda title: _names(folder, title)):
        if not editor.scheme:
            return "its window was raised"
        opening.document(editor.link_to(session.id))
        return f"its window was raised, and {editor.name} was asked for its tab"
    if editor.command and paths.which(editor.command):
        opening.start([editor.command, session.cwd])
        return f"{editor.name} was asked for the window of {folder}; choose the tab there"
    if windows.raise_terminal_of(session.pid, None):  # a program with one window, of any title
        return "its window was raised"
    raise Refused(f"its window of {editor.name} could not be raised")


def _names(folder: str, title: str) -> bool:
    """Return True if the title has the folder as a part, where an editor puts its workspace."""
    parts = _BETWEEN_PARTS.split(title)
    return folder in parts or folder in (_REMARK.sub("", part) for part in parts)
