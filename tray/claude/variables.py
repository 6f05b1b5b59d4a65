"""The environment variables that Claude Code reads and sets."""

import re

HOME = "CLAUDE_CONFIG_DIR"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
MODEL = "ANTHROPIC_MODEL"
EXTRA_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
PID, ENTRYPOINT = "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT"
KIND = "CLAUDE_CODE_SESSION_KIND"

# These choose a provider, an account or a model, so one that was not set must stay unset.
_CHOOSING = (
    r"ANTHROPIC_\w+|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_\w+|API_KEY_\w+|CLIENT_(CERT|KEY)\w*"
    r"|SUBAGENT_MODEL|EFFORT_LEVEL)|AWS_((DEFAULT_)?(PROFILE|REGION)|BEARER_TOKEN_BEDROCK"
    r"|CONFIG_FILE|SHARED_CREDENTIALS_FILE)|CLOUD_ML_REGION|VERTEX_REGION_\w+"
    r"|GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_CLOUD_PROJECT|GCLOUD_PROJECT"
)
_RESTRICTING = (
    r"CLAUDE_CODE_(DISABLE_\w+|RESTRICT\w*|SAFE_MODE|SIMPLE|MAX_\w+|SUBPROCESS_ENV_SCRUB"
    r"|SHELL_PREFIX|MANAGED_SETTINGS_PATH|EXPERIMENTAL_\w+)|LD_PRELOAD|PROXYCHAINS_CONF_FILE"
)
_PROXIES = r"(?i:(https?|all|no)_proxy)"
_OF_A_CLOUD = r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)|AZURE_(CLIENT|TENANT)_\w+"
_ON_A_CLOUD = r"CLAUDE_CODE_USE_(BEDROCK|ANTHROPIC_AWS|FOUNDRY)"
OF_A_LAUNCH = re.compile(f"{_CHOOSING}|{_RESTRICTING}|{_PROXIES}|{_OF_A_CLOUD}")


def chooses(name: str) -> bool:
    return re.fullmatch(_CHOOSING, name) is not None


def is_a_proxy(name: str) -> bool:
    return re.fullmatch(_PROXIES, name) is not None


def hands_over_a_secret(name: str) -> bool:
    """Through a pipe, which ends with the process."""
    return name.endswith("_FILE_DESCRIPTOR")


def in_effect(given: dict[str, str]) -> dict[str, str]:
    """A cloud's own keys choose an account only where that cloud is the provider."""
    is_on_a_cloud = any(re.fullmatch(_ON_A_CLOUD, name) for name, value in given.items() if value)
    return {
        name: value
        for name, value in given.items()
        if value and (is_on_a_cloud or not re.fullmatch(_OF_A_CLOUD, name))
    }
