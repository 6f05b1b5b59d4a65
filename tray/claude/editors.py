"""The editors and the desktop app, which run Claude Code without a terminal."""

import os
import re
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process
from tray.claude.flags import Invocation
from tray.claude.session_files import SessionFile


class Editor(NamedTuple):
    name: str
    command: str = ""  # which brings the window of a folder forward
    scheme: str = ""  # of its links

    def link_to(self, session_id: str) -> str:
        return f"{self.scheme}://anthropic.claude-code/open?session={session_id}"


VS_CODE = Editor("VS Code", "code", "vscode")
DESKTOP_APP = Editor("Claude Desktop")
# By the folder in the user's home that holds its extensions.
_FORKS = {
    "vscode": VS_CODE,
    "vscode-insiders": Editor("VS Code Insiders", "code-insiders", "vscode-insiders"),
    "vscode-oss": Editor("VSCodium", "codium", "vscodium"),
    "cursor": Editor("Cursor", "cursor", "cursor"),
    "windsurf": Editor("Windsurf", "windsurf", "windsurf"),
    "kiro": Editor("Kiro", "kiro", "kiro"),
    "antigravity": Editor("Antigravity", "antigravity", "antigravity"),
}
_EXTENSIONS = re.compile(r"/\.([\w-]{1,30})/extensions/anthropic\.claude-code")


def is_an_editors(file: SessionFile, invocation: Invocation) -> bool:
    """Return True for a session in an editor. A `claude -p` that one runs inherits its mark."""
    is_a_single_run = invocation.has("-p", "--print") and not invocation.has("--input-format")
    return file.names_an_editor and not is_a_single_run


def editor_of(file: SessionFile, process: Process) -> Editor:
    """Return the program that runs this session. Every fork of VS Code calls itself VS Code."""
    if file.names_the_desktop_app:
        return DESKTOP_APP
    if installed := _EXTENSIONS.search(" ".join(processes.argv(process.pid)[:2])):
        folder = installed[1].replace("-server", "")
        return _FORKS.get(folder) or Editor(folder.capitalize())
    by_command = {editor.command: editor for editor in _FORKS.values()}
    parents = (
        os.path.basename(processes.executable(one.pid)) for one in processes.ancestors(process)
    )
    return next((by_command[name] for name in parents if name in by_command), VS_CODE)
