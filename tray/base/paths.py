"""Where things are kept."""

import os
import shutil
import sys
from pathlib import Path

import platformdirs

APP = "claude-tray"


def state_dir() -> Path:
    return Path(platformdirs.user_state_dir(APP))


def config_dir() -> Path:
    return Path(platformdirs.user_config_dir(APP))


def data_dir() -> Path:
    return Path(platformdirs.user_data_dir(APP))


def resource(folder: str) -> Path:
    """`icons` or `autostart`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def tilde(path: str | Path) -> str:
    text, home = str(path), os.path.expanduser("~")
    return "~" + text[len(home) :] if text == home or text.startswith(home + "/") else text


def which(program: str) -> str | None:
    """Like `shutil.which`, and aware that launchd and ssh leave Homebrew off PATH."""
    extra = ":/opt/homebrew/bin:/usr/local/bin" if sys.platform == "darwin" else ""
    return shutil.which(program, path=os.environ.get("PATH", os.defpath) + extra)


def own_command() -> list[str]:
    """How to run this installation again, whatever PATH is then."""
    script = Path(sys.executable).with_name(APP)
    if Path(sys.argv[0]).name == APP and os.access(sys.argv[0], os.X_OK):
        script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.exists() else [sys.executable, "-m", "tray"]
