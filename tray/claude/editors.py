"""This module recognises the editors and the desktop app, which run sessions with no terminal."""

import os
import re
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process
from tray.claude.flags import Invocation
from tray.claude.session_files import SessionFile


class Editor(NamedTuple):
    """An editor or an app that runs Claude Code."""

    name: str
    command: str = ""  # the program that brings a folder's window forward; "" if none is known
    scheme: str = ""  # the URL scheme that the editor handles; "" if none is known

    def link_to(self, session_id: str) -> str:
        """Return the URL that opens this conversation in the editor."""
        return f"{self.scheme}://anthropic.claude-code/open?session={session_id}"


VS_CODE = Editor("VS Code", "code", "vscode")
DESKTOP_APP = Editor("Claude Desktop")
# VS Code and its forks, by the name of the dot folder in the user's home that has their extensions.
_EDITORS_BY_FOLDER = {
    "vscode": VS_CODE,
    "vscode-insiders": Editor("VS Code Insiders", "code-insiders", "vscode-insiders"),
    "vscode-oss": Editor("VSCodium", "codium", "vscodium"),
    "cursor": Editor("Cursor", "cursor", "cursor"),
    "windsurf": Editor("Windsurf", "windsurf", "windsurf"),
    "kiro": Editor("Kiro", "kiro", "kiro"),
    "antigravity": Editor("Antigravity", "antigravity", "antigravity"),
}
# Part of the path of the extension's own `claude`: "/.cursor/extensions/anthropic.claude-code".
_EXTENSION_PATH = re.compile(r"/\.(?P<folder>[\w-]{1,30})/extensions/anthropic\.claude-code")


def is_run_by_editor(file: SessionFile, invocation: Invocation) -> bool:
    """Return True if an editor or the desktop app runs this session.

    A `claude -p` that such a session runs inherits the editor's entrypoint, and does not count.
    """
    is_single_run = invocation.has("-p", "--print") and not invocation.has("--input-format")
    return file.has_editor_entrypoint and not is_single_run


def editor_of(file: SessionFile, process: Process) -> Editor:
    """Return a best guess at the editor or the app that runs this session; in doubt, VS Code.

    Every fork of VS Code calls itself VS Code in the session file. A fork is recognised by where
    its extension is installed, or else by the session's ancestor processes.
    """
    if file.has_desktop_entrypoint:
        return DESKTOP_APP

    program_and_script = " ".join(processes.argv(process.pid)[:2])
    if extension := _EXTENSION_PATH.search(program_and_script):
        folder = extension["folder"].replace("-server", "")  # a remote window has ".vscode-server"
        return _EDITORS_BY_FOLDER.get(folder) or Editor(folder.capitalize())

    editors_by_command = {editor.command: editor for editor in _EDITORS_BY_FOLDER.values()}
    for ancestor in processes.ancestors(process):
        command = os.path.basename(processes.executable(ancestor.pid))
        if command in editors_by_command:
            return editors_by_command[command]
    return VS_CODE
