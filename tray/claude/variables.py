"""The environment variables that Claude Code reads and sets."""

HOME = "CLAUDE_CONFIG_DIR"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
EXTRA_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
PID, ENTRYPOINT = "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT"
# Set for all that a session starts. A terminal that we start for an agent must not hand them on.
INSIDE_A_SESSION = ("CLAUDECODE", PID, ENTRYPOINT)
