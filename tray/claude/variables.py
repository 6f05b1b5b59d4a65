"""The environment variables that Claude Code reads and sets."""

import re

HOME = "CLAUDE_CONFIG_DIR"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
MODEL = "ANTHROPIC_MODEL"
EXTRA_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
PID, ENTRYPOINT = "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT"
KIND = "CLAUDE_CODE_SESSION_KIND"
# A session sets these for its children. No session that we start may get them.
INSIDE_A_SESSION = (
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


def leads_to_the_service(name: str) -> bool:
    """Return True if Claude Code sends its requests to the address in this variable."""
    return re.fullmatch(r"ANTHROPIC_\w*BASE_URL|(?i:(https?|all)_proxy)", name) is not None


def hands_over_a_secret(name: str) -> bool:
    """Return True if it names a pipe with a secret, which ends with the process."""
    return name.endswith("_FILE_DESCRIPTOR")
