"""The addresses of Claude Code's service."""

import re

from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile

PROBE_URL = "https://api.anthropic.com/api/hello"
PAGE = re.compile(r"https://claude\.ai/code[\w/?=-]{0,200}", re.ASCII)
_BRIDGE_ID = re.compile(r"(?:cse|session)_(\w+)", re.ASCII)


def page_of_session(file: SessionFile | None) -> str | None:
    bridge = _BRIDGE_ID.fullmatch((file and file.bridge_id) or "")
    return f"https://claude.ai/code/session_{bridge[1]}" if bridge else None


def page_of_server(screen: Screen) -> str | None:
    found = PAGE.findall("\n".join(screen.lines))
    return found[-1] if found else None
