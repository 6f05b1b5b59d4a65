"""Where things are kept."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import platformdirs

APP = "claude-tray"
# Where Homebrew, MacPorts, Nix and Claude Code's installer put programs.
_OFF_LAUNCHDS_PATH = (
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
    return _on_a_mac() or Path(platformdirs.user_state_dir(APP))


def config_dir() -> Path:
    return _on_a_mac() or Path(platformdirs.user_config_dir(APP))


def data_dir() -> Path:
    return _on_a_mac() or Path(platformdirs.user_data_dir(APP))


def earlier_state_dir() -> Path | None:
    """On a Mac with XDG variables, where release 0.1.0 kept it."""
    return _if_another(Path(platformdirs.user_state_dir(APP)), state_dir())


def earlier_config_dir() -> Path | None:
    return _if_another(Path(platformdirs.user_config_dir(APP)), config_dir())


def _on_a_mac() -> Path | None:
    """platformdirs would follow XDG variables, which a shell may set and launchd does not."""
    folder = Path(os.path.expanduser("~"), "Library/Application Support", APP)
    return folder if sys.platform == "darwin" else None


def _if_another(folder: Path, present: Path) -> Path | None:
    if folder == present or not os.path.isdir(folder):
        return None
    with contextlib.suppress(OSError):
        if folder.samefile(present):
            return None
    return folder


def resource(folder: str) -> Path:
    """`icons` or `autostart`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def tilde(path: str | Path) -> str:
    text, home = str(path), os.path.expanduser("~")
    return "~" + text[len(home) :] if text == home or text.startswith(home + "/") else text


def which(program: str) -> str | None:
    return shutil.which(program, path=(os.environ | wider_path()).get("PATH", os.defpath))


def wider_path() -> dict[str, str]:
    """PATH as a variable, where it lacks what launchd and ssh leave off on a Mac."""
    if sys.platform != "darwin":
        return {}
    given = os.environ.get("PATH", os.defpath).split(":")
    usual = (os.path.expanduser(os.path.expandvars(folder)) for folder in _OFF_LAUNCHDS_PATH)
    lacking = [folder for folder in usual if folder not in given and os.path.isdir(folder)]
    return {"PATH": ":".join(given + lacking)} if lacking else {}


def own_command() -> list[str]:
    """How to run this installation again, whatever PATH is then."""
    script = Path(sys.executable).with_name(APP)
    if Path(sys.argv[0]).name == APP and os.access(sys.argv[0], os.X_OK):
        script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.exists() else [sys.executable, "-m", "tray"]
