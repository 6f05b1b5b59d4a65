"""This module reads and writes zellij's layouts, such as the one from which it restores a session.

They are in KDL. zellij restores a pane that ran a command as waiting for Enter to run it again.
"""

import contextlib
import glob
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from tray.base import files

_MAX_FILE_BYTES = 2**22
_CACHE_NAME = "org.Zellij-Contributors.Zellij" if sys.platform == "darwin" else "zellij"

_TAB_LAYOUT = """layout {{
    pane size=1 borderless=true {{ plugin location="zellij:tab-bar"; }}
    pane command="env" cwd={folder} name={name} close_on_exit=true focus=true {{ args {words}; }}
    pane size=1 borderless=true {{ plugin location="zellij:status-bar"; }}
}}
"""

_STRING = r'"(?:[^"\\]|\\.)*"'
# A waiting pane, as zellij saves it. A floating one has its position between these lines.
#     pane command="claude" cwd="shop" {
#         args "--model" "opus"
#         start_suspended true
#     }
_COMMAND_PANE = re.compile(
    rf"^(?P<indent> *)pane command=(?P<program>{_STRING})(?P<attributes>.*\{{\n)"
    r"(?P<body>(?:(?P=indent) .*\n)*)",
    re.MULTILINE,
)
_ARGUMENTS_LINE = re.compile(r"^ *args (?P<words>.*)\n", re.MULTILINE)
_SUSPENDED_LINE = re.compile(r"^ *start_suspended true\n", re.MULTILINE)


def tab_layout(argv: Sequence[str], *, folder: str, name: str) -> str:
    """Return the layout of a tab with one pane, which runs `env` with these arguments."""
    words = " ".join(_quote(word) for word in argv)
    return _TAB_LAYOUT.format(folder=_quote(folder), name=_quote(name), words=words)


def restore_as_shells(session: str, is_outdated: Callable[[Sequence[str]], bool]) -> None:
    """Edit the saved layout of a session that is not running, so that some panes become shells.

    Those are the panes whose command line is outdated. A file that cannot be edited is left alone.
    """

    def as_shell_if_outdated(pane: re.Match[str]) -> str:
        if not is_outdated(_command_of(pane)):
            return pane[0]
        body = _SUSPENDED_LINE.sub("", _ARGUMENTS_LINE.sub("", pane["body"]))
        return f"{pane['indent']}pane{pane['attributes']}{body}"

    cache = Path(platformdirs.user_cache_dir(_CACHE_NAME))
    for path in cache.glob(f"*/session_info/{glob.escape(session)}/session-layout.kdl"):
        with contextlib.suppress(OSError, ValueError):
            layout = files.read_text(path, _MAX_FILE_BYTES)
            edited = _COMMAND_PANE.sub(as_shell_if_outdated, layout)
            if edited != layout:
                files.write_atomically(path, edited.encode())


def commands_in(layout: str) -> list[list[str]]:
    """Return the command line of each pane that has one, in a layout that zellij wrote."""
    return [_command_of(pane) for pane in _COMMAND_PANE.finditer(layout)]


def _command_of(pane: re.Match[str]) -> list[str]:
    """Return the command line in a match of `_COMMAND_PANE`."""
    arguments = _ARGUMENTS_LINE.search(pane["body"])
    quoted = [pane["program"], *re.findall(_STRING, arguments["words"] if arguments else "")]
    return [_unquote(word) for word in quoted]


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unquote(string: str) -> str:
    """Return the text of a string that zellij wrote, whose escapes are those of JSON."""
    return str(json.loads(string, strict=False))
