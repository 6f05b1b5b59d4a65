"""This module names the environment variables that Claude Code reads and sets.

The module also knows where the long-lived token of `reauth --setup-token` is kept, and which
releases of Claude Code claude-tray was tested with.
"""

import os
import re
import zlib
from pathlib import Path

from tray.base import files, paths
from tray.base.text import version_key

HOME = "CLAUDE_CONFIG_DIR"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
MODEL = "ANTHROPIC_MODEL"
EXTRA_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
PID = "CLAUDE_PID"
ENTRYPOINT = "CLAUDE_CODE_ENTRYPOINT"
KIND = "CLAUDE_CODE_SESSION_KIND"
# A session sets these for its children. They must not reach a session that claude-tray starts.
SESSION_ONLY_VARIABLES = (
    "CLAUDECODE",
    PID,
    ENTRYPOINT,
    KIND,
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_RESUME_INTERRUPTED_TURN",  # with it, the user's last prompt is sent again
)
# "ANTHROPIC_BASE_URL", "HTTPS_PROXY" or "all_proxy"
# Left uncompiled to keep the hook fast.
_SERVICE_ADDRESS_VARIABLE = r"ANTHROPIC_\w*BASE_URL|(?i:(https?|all)_proxy)"
_MAX_TOKEN_SIZE = 2**16

TESTED_VERSIONS = ("2.1.251", "2.1.358")  # oldest first


def is_service_address_variable(name: str) -> bool:
    """Return True if Claude Code sends its requests to the address in this variable."""
    return re.fullmatch(_SERVICE_ADDRESS_VARIABLE, name) is not None


def is_secret_pipe_variable(name: str) -> bool:
    """Return True for a `*_FILE_DESCRIPTOR` variable, which names a pipe that carries a secret.

    The pipe closes with the process, so the variable is of no use to a resumed session.
    """
    return name.endswith("_FILE_DESCRIPTOR")


def token_path(home: Path) -> Path:
    """Return the file that keeps the long-lived token for this Claude home.

    The file is not beside the settings, because people publish those with their dotfiles.
    """
    return paths.state_dir() / f"tokens/{zlib.crc32(os.fsencode(home)):08x}"


def read_long_lived_token(home: Path) -> str | None:
    """Return the long-lived token kept for this Claude home; None if missing or unreadable."""
    try:
        return files.read_text(token_path(home), _MAX_TOKEN_SIZE).strip()
    except (OSError, ValueError):
        return None


def is_newer_than_tested(version: str) -> bool:
    return version_key(version) > version_key(TESTED_VERSIONS[-1])


def is_older_than_tested(version: str) -> bool:
    return version_key(version) < version_key(TESTED_VERSIONS[0])
