"""This module knows the URLs of Claude Code's service, and finds a session's page on claude.ai."""

import re

from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile

PROBE_URL = "https://api.anthropic.com/api/hello"  # requested to see if the service is reachable
# "https://claude.ai/code/session_01AbCd"
PAGE_URL = re.compile(r"https://claude\.ai/code[\w/?=-]{0,200}", re.ASCII)
# The `bridgeSessionId` of a session file: "cse_01AbCd" or "session_01AbCd".
_BRIDGE_ID = re.compile(r"(?:cse|session)_(\w+)", re.ASCII)


def session_page_url(file: SessionFile | None) -> str | None:
    """Return the URL of the session's Remote Control page, or None while it has no link."""
    if file is None or not file.bridge_id:
        return None
    bridge_id = _BRIDGE_ID.fullmatch(file.bridge_id)
    return f"https://claude.ai/code/session_{bridge_id[1]}" if bridge_id else None


def server_mode_page_url(screen: Screen) -> str | None:
    """Return the last claude.ai URL on the screen of a Remote Control server, or None."""
    urls = PAGE_URL.findall("\n".join(screen.lines))
    return urls[-1] if urls else None
