"""This module locates claude-tray's folders and resources, and finds programs on PATH."""

import os
import shutil
import sys
from pathlib import Path

import platformdirs

APP = "claude-tray"
# Where Homebrew, MacPorts, Nix and Claude Code's installer put programs on a Mac.
# launchd and ssh leave these folders off PATH.
_MACOS_PROGRAM_FOLDERS = (
    "/opt/homebrew/bin",
    "/opt/homebrew/sbin",
    "/usr/local/bin",
    "/opt/local/bin",
    "~/.nix-profile/bin",
    "/etc/profiles/per-user/$USER/bin",
    "/run/current-system/sw/bin",
    "~/.local/bin",
)


def state_dir() -> Path:
    """Return the folder of the store, the log and the locks."""
    return _macos_app_dir() or Path(platformdirs.user_state_dir(APP))


def config_dir() -> Path:
    """Return the folder of config.toml and hosts.json."""
    return _macos_app_dir() or Path(platformdirs.user_config_dir(APP))


def data_dir() -> Path:
    """Return claude-tray's data folder: by default ~/.local/share/claude-tray on Linux."""
    return _macos_app_dir() or Path(platformdirs.user_data_dir(APP))


def _macos_app_dir() -> Path | None:
    """Return the single folder that claude-tray uses on macOS, or None on any other system.

    platformdirs would follow the XDG variables, which a shell may set and launchd does not.
    """
    if sys.platform != "darwin":
        return None
    return Path(os.path.expanduser("~"), "Library/Application Support", APP)


def legacy_state_dir() -> Path | None:
    """Return the XDG state folder that release 0.1.0 used on this Mac, or None if there is none.

    On Linux this returns None without touching the disk.
    """
    if sys.platform != "darwin":
        return None
    folder = Path(platformdirs.user_state_dir(APP))
    return folder if _is_separate_folder(folder, state_dir()) else None


def legacy_config_dir() -> Path | None:
    """Return the XDG settings folder that release 0.1.0 used on this Mac, or None if there is none.

    On Linux this returns None without touching the disk.
    """
    if sys.platform != "darwin":
        return None
    folder = Path(platformdirs.user_config_dir(APP))
    return folder if _is_separate_folder(folder, config_dir()) else None


def _is_separate_folder(folder: Path, current: Path) -> bool:
    """Return True if `folder` exists and is not `current`, even through a symlink."""
    if folder == current or not os.path.isdir(folder):
        return False
    try:
        return not folder.samefile(current)
    except OSError:  # as when `current` does not exist yet
        return True


def resource_dir(folder: str) -> Path:
    """Return the path of a folder that ships with claude-tray: `icons` or `autostart`."""
    package = Path(__file__).parents[1]
    if (package / folder).is_dir():  # installed from a wheel
        return package / folder
    return package.parent / folder  # run from a checkout


def with_tilde(path: str | Path) -> str:
    """Return a path for display, with `~` in place of the home folder."""
    text = str(path)
    home = os.path.expanduser("~")
    if text == home or text.startswith(home + "/"):
        return "~" + text.removeprefix(home)
    return text


def which(program: str) -> str | None:
    """Return the path of a program, or None. On a Mac, the usual folders count besides PATH."""
    environment = os.environ | extended_path_variable()
    return shutil.which(program, path=environment.get("PATH", os.defpath))


def extended_path_variable() -> dict[str, str]:
    """Return {"PATH": ...} with a Mac's usual program folders added, to merge into an environment.

    Returns {} if PATH lacks none of those that exist, and always on Linux.
    """
    if sys.platform != "darwin":
        return {}
    on_path = os.environ.get("PATH", os.defpath).split(":")
    usual = (os.path.expanduser(os.path.expandvars(folder)) for folder in _MACOS_PROGRAM_FOLDERS)
    missing = [folder for folder in usual if folder not in on_path and os.path.isdir(folder)]
    return {"PATH": ":".join(on_path + missing)} if missing else {}


def claude_tray_command() -> list[str]:
    """Return a command that runs this installation of claude-tray without relying on PATH.

    That is the path of the `claude-tray` script, or `PYTHON -m tray` if no script is found.
    """
    if Path(sys.argv[0]).name == APP and os.access(sys.argv[0], os.X_OK):
        script = Path(sys.argv[0]).absolute()
    else:
        script = Path(sys.executable).with_name(APP)
    return [str(script)] if script.exists() else [sys.executable, "-m", "tray"]
