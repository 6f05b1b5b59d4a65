"""sway and Hyprland, which run no autostart entries unless a session manager does it for them."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from tray.base import files, paths
from tray.base.opening import answer

_STARTS = re.compile(
    r"^\s*exec[\w-]*[\s=][^#\n]*?(?<![\w.-])(claude-tray|dex)['\"]?(\s+(run|-a|--autostart)\b|\s*$)",
    re.M,
)


class Compositor(NamedTuple):
    name: str
    variable: str
    folder: str  # of its config

    def starts(self) -> set[str]:
        """Which of claude-tray and dex, which runs the autostart entries, its config starts."""
        folders = paths.config_dir().parent / self.folder, Path.home() / f".{self.folder}"
        found: set[str] = set()
        for path in (path for folder in folders for path in folder.rglob("*")):
            with contextlib.suppress(OSError):
                if _is_config(path):
                    text = files.read_text(path, 2**20, "replace")
                    found |= {line[1] for line in _STARTS.finditer(text)}
        return found


_KNOWN = (
    Compositor("sway", "SWAYSOCK", "sway"),
    Compositor("hyprland", "HYPRLAND_INSTANCE_SIGNATURE", "hypr"),
)


def without_autostart() -> Compositor | None:
    """The one that runs, unless systemd runs the entries for it, as under uwsm."""
    desktop = os.environ.get("XDG_CURRENT_DESKTOP", "").lower()
    found = next((c for c in _KNOWN if c.name in desktop or os.environ.get(c.variable)), None)
    if found is None or "uwsm" in os.environ.get("DESKTOP_SESSION", ""):
        return None
    is_managed = any(name.startswith("UWSM_") for name in os.environ) or (
        answer("systemctl", "--user", "is-active", "xdg-desktop-autostart.target") is not None
    )
    return None if is_managed or "dex" in found.starts() else found


def _is_config(path: Path) -> bool:
    return path.name == "config" or path.suffix == ".conf" or path.parent.suffix == ".d"
