"""This module classifies environment variables by their names.

A new pane gets some variables afresh, from the login, the terminal or the shell. Every other
variable belongs to the session, and is restored even if claude-tray does not know its name.
"""

import re

from tray.base import desktop_session, secrets


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a regex that matches any of the patterns. Spaces separate patterns in a string."""
    alternatives = [pattern for line in patterns for pattern in line.split()]
    return re.compile("|".join(alternatives))


_LOGIN_NAMES = _any_of(
    *desktop_session.LOGIN_VARIABLES,
    r"SSH_(CONNECTION|CLIENT|USER_AUTH) XDG_(RUNTIME_DIR|SESSION_\w+|SEAT\w*|VTNR|MENU_PREFIX)",
    r"XDG_(DATA_DIRS|CONFIG_DIRS|ACTIVATION_TOKEN|GREETER_DATA_DIR) DBUS_\w+ SESSION_MANAGER",
    r"DESKTOP_\w+ GDM\w+ GNOME_\w+ GIO_LAUNCHED_\w+ GJS_\w+ KDE_\w+ PAM_KWALLET\w+ ICEAUTHORITY",
    r"HYPRLAND_\w+ I3SOCK NIRI_SOCKET GPG_AGENT_INFO KRB5CCNAME MOTD_SHOWN WINDOWPATH WSL\w*",
    r"INVOCATION_ID JOURNAL_STREAM MANAGERPID\w* SYSTEMD_EXEC_PID MEMORY_PRESSURE_\w+",
    r"SECURITYSESSIONID LaunchInstanceID XPC_\w+ COMMAND_MODE __CF\w+",
)
_TERMINAL_PROGRAM_NAMES = _any_of(
    r"TERM_(PROGRAM\w*|SESSION_ID|FEATURES) COLORTERM COLORFGBG",
    r"WINDOWID (GPG_|SSH_)?TTY TMUX TMUX_PANE STY WINDOW ZELLIJ(_PANE_ID|_SESSION_NAME)?",
    r"(KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|ITERM|VTE|XTERM|TILIX|TERMINATOR|WARP|WT)_\w+",
    r"(HERDR|HC|CMUX|VSCODE|QTERM)_\w+ LC_TERMINAL\w* SHELL_SESSION_ID NVIM",
)
# These describe a pane too, but a service or a script can have them.
_OTHER_PANE_NAMES = _any_of(r"TERM TERMINFO TERMCAP LINES COLUMNS PWD OLDPWD SHLVL _")
# A shell's state and appearance, its prompt theme, its history and its version managers.
_SHELL_NAMES = _any_of(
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
    """Return True if the login or the desktop sets the variable, as with XDG_RUNTIME_DIR."""
    return _LOGIN_NAMES.fullmatch(name) is not None


def belongs_to_the_terminal(name: str) -> bool:
    """Return True if the variable describes the terminal or the pane, as TERM and PWD do."""
    return is_set_only_in_a_terminal(name) or _OTHER_PANE_NAMES.fullmatch(name) is not None


def is_set_only_in_a_terminal(name: str) -> bool:
    """Return True if only a terminal program sets the variable, as with TMUX_PANE or SSH_TTY."""
    return _TERMINAL_PROGRAM_NAMES.fullmatch(name) is not None


def belongs_to_the_shell(name: str) -> bool:
    """Return True if the variable holds the state of a shell or its plugins, as PS1 does."""
    return _SHELL_NAMES.fullmatch(name) is not None


def comes_with_the_pane(name: str) -> bool:
    """Return True if a new pane gets the variable from its login, terminal or shell."""
    return belongs_to_the_login(name) or belongs_to_the_terminal(name) or belongs_to_the_shell(name)


def suggests_an_identity(name: str) -> bool:
    """Return True if the name suggests a credential, an account or a proxy."""
    return secrets.suggests_a_credential(name) or _ACCOUNT_OR_PROXY.search(name) is not None


def has_strong_credential_word(name: str) -> bool:
    """Return True if the name holds a strong word for a credential, such as TOKEN or AUTH.

    This is a guess: the word may be part of a longer one. "KEY" alone is not enough, since a
    prompt theme can have a SESSION_KEY too.
    """
    return _SURELY_A_CREDENTIAL.search(name) is not None
