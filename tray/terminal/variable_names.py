"""What the name of an environment variable says of where its value comes from.

Every other variable is the session's own, and is restored whether or not we have heard of it.
"""

import re

from tray.base import desktop_session, secrets


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(patterns).split()))


_OF_THE_LOGIN = _any_of(
    *desktop_session.LOGIN_VARIABLES,
    r"SSH_(CONNECTION|CLIENT|USER_AUTH) XDG_(RUNTIME_DIR|SESSION_\w+|SEAT\w*|VTNR|MENU_PREFIX)",
    r"XDG_(DATA_DIRS|CONFIG_DIRS|ACTIVATION_TOKEN|GREETER_DATA_DIR) DBUS_\w+ SESSION_MANAGER",
    r"DESKTOP_\w+ GDM\w+ GNOME_\w+ GIO_LAUNCHED_\w+ GJS_\w+ KDE_\w+ PAM_KWALLET\w+ ICEAUTHORITY",
    r"HYPRLAND_\w+ I3SOCK NIRI_SOCKET GPG_AGENT_INFO KRB5CCNAME MOTD_SHOWN WINDOWPATH WSL\w*",
    r"INVOCATION_ID JOURNAL_STREAM MANAGERPID\w* SYSTEMD_EXEC_PID MEMORY_PRESSURE_\w+",
    r"SECURITYSESSIONID LaunchInstanceID XPC_\w+ COMMAND_MODE __CF\w+",
)
_OF_THE_TERMINAL = _any_of(
    r"TERM TERMINFO TERMCAP TERM_(PROGRAM\w*|SESSION_ID|FEATURES) COLORTERM COLORFGBG",
    r"WINDOWID (GPG_|SSH_)?TTY TMUX TMUX_PANE STY WINDOW ZELLIJ(_PANE_ID|_SESSION_NAME)?",
    r"(KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|ITERM|VTE|XTERM|TILIX|TERMINATOR|WARP|WT)_\w+",
    r"(HERDR|HC|CMUX|VSCODE|QTERM)_\w+ LC_TERMINAL\w* SHELL_SESSION_ID NVIM",
    r"LINES COLUMNS PWD OLDPWD SHLVL _",
)
# The state and the looks of a shell, its prompt theme, its history and its version managers.
_OF_THE_SHELL = _any_of(
    r"R?PS\d R?PROMPT\d? PROMPT_\w+ VIRTUAL_ENV_PROMPT CONDA_PROMPT_MODIFIER BASH_FUNC_.+",
    r"LS_?COLORS LESS\w* FZF_\w+ HIST[A-Z]+ __\w+ _(OLD|CE|ZO|ZL|P9K|NIX)_\w+",
    r"(DIRENV|STARSHIP|POSH|P9K|ATUIN|MCFLY)_\w+",
)
_ACCOUNT_OR_PROXY = re.compile(
    r"account|profile|user|login|tenant|client|proxy|endpoint|(^|_)(ur[li]|dsn)$", re.IGNORECASE
)
_SURELY_A_CREDENTIAL = re.compile(
    r"token|secret|passw|credential|auth|(api|access|private)_?key", re.IGNORECASE
)


def belongs_to_the_login(name: str) -> bool:
    return _OF_THE_LOGIN.fullmatch(name) is not None


def belongs_to_the_terminal(name: str) -> bool:
    return _OF_THE_TERMINAL.fullmatch(name) is not None


def belongs_to_the_shell(name: str) -> bool:
    return _OF_THE_SHELL.fullmatch(name) is not None


def comes_with_the_pane(name: str) -> bool:
    return belongs_to_the_login(name) or belongs_to_the_terminal(name) or belongs_to_the_shell(name)


def suggests_an_identity(name: str) -> bool:
    """Return True if the name suggests a credential, an account or a proxy."""
    return secrets.suggests_a_credential(name) or _ACCOUNT_OR_PROXY.search(name) is not None


def is_surely_a_credential(name: str) -> bool:
    """Return True for a name such as GH_TOKEN. A prompt theme can have a SESSION_KEY too."""
    return _SURELY_A_CREDENTIAL.search(name) is not None
