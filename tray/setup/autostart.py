"""Starting at login, from the templates in autostart/.

One step of setting up, described before it is taken.

sway and Hyprland, which run no autostart entries unless a session manager does it for them.

The launcher and its icon, by which a desktop knows our notifications and starts the tray.
"""

import contextlib
import html
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import NamedTuple

from tray.base import files, paths
from tray.base.subprocesses import output_of
from tray.store.table import Notes

_STARTS = re.compile(
    r"^\s*exec[\w-]*[\s=][^#\n]*?(?<![\w.-])(claude-tray|dex)['\"]?(\s+(run|-a|--autostart)\b|\s*$)",
    re.M,
)


_SWITCHED_OFF = re.compile(r"^(Hidden\s*=\s*true|X-GNOME-Autostart-enabled\s*=\s*false)", re.M)


_SIZES = (48, 256)


class Change(NamedTuple):
    what: str
    apply: Callable[[], None]


ChangesIn = Callable[[Path, Notes], list[Change]]  # a Claude home


def removal(path: Path) -> list[Change]:
    return [Change(f"remove {paths.tilde(path)}", path.unlink)] if os.path.lexists(path) else []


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


def compositor_without_autostart() -> Compositor | None:
    """The one that runs, unless systemd runs the entries for it, as under uwsm."""
    desktop = os.environ.get("XDG_CURRENT_DESKTOP", "").lower()
    found = next((c for c in _KNOWN if c.name in desktop or os.environ.get(c.variable)), None)
    if found is None or "uwsm" in os.environ.get("DESKTOP_SESSION", ""):
        return None
    is_managed = any(name.startswith("UWSM_") for name in os.environ) or (
        output_of("systemctl", "--user", "is-active", "xdg-desktop-autostart.target") is not None
    )
    return None if is_managed or "dex" in found.starts() else found


def _is_config(path: Path) -> bool:
    return path.name == "config" or path.suffix == ".conf" or path.parent.suffix == ".d"


def entry_path() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/LaunchAgents/claude-tray.plist"
    return paths.config_dir().parent / "autostart/claude-tray.desktop"


def unit_path() -> Path:
    return paths.config_dir().parent / "systemd/user/claude-tray.service"


def _wants_path() -> Path:
    """The link that `systemctl --user enable` makes."""
    return unit_path().parent / "default.target.wants" / unit_path().name


def is_on(compositor: Compositor | None = None) -> bool:
    """`compositor` is the one that runs, if that ignores the entry."""
    if compositor:
        return _wants_path().exists() or paths.APP in compositor.starts()
    entry = _text(entry_path())
    return _wants_path().exists() or (entry is not None and not _SWITCHED_OFF.search(entry))


def is_current() -> bool:
    """Whether what starts at login is this installation."""
    return not installing(systemd=_wants_path().exists())


def installing(*, systemd: bool = False) -> list[Change]:
    path = unit_path() if systemd else entry_path()
    text, changes = rendered(path.name), []
    if _text(path) != text:
        what = f"write {paths.tilde(path)}, which starts the tray at login"
        changes.append(Change(what, lambda: files.write_whole(path, os.fsencode(text), 0o644)))
    if not systemd:
        return changes + removal(_wants_path()) + removal(unit_path())
    if not _wants_path().is_symlink():
        changes.append(Change(f"enable it with the link {paths.tilde(_wants_path())}", _enable))
    return changes + removal(entry_path())


def removing() -> list[Change]:
    return removal(entry_path()) + removal(_wants_path()) + removal(unit_path())


def switch() -> None:
    """The menu's switch. A unit that is switched off stays, to be switched on again."""
    if is_on():
        changes = removal(entry_path()) + removal(_wants_path())
    else:
        changes = installing(systemd=unit_path().exists())
    for change in changes:
        change.apply()


def in_place_of_switching(compositor: Compositor | None) -> str | None:
    """Where it takes a line in a config that is the user's alone."""
    if compositor is None or unit_path().exists():
        return None
    if is_on(compositor):
        return f"To stop that, take the line with {paths.APP} out of {compositor.name}'s config."
    return _how_to_start_in(compositor)


def _how_to_start_in(compositor: Compositor) -> str:
    line = rendered(f"{compositor.name}.conf").strip()
    return f"Plain {compositor.name} runs no autostart entries. Add this to its config: {line}"


def advice(*, systemd: bool) -> list[str]:
    """What only the user can do."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if systemd:
        start = "To start it now, run: systemctl --user daemon-reload && systemctl --user start"
        return [f"{start} claude-tray"]
    if (compositor := compositor_without_autostart()) and not is_on(compositor):
        return [_how_to_start_in(compositor)]
    if has_display or sys.platform == "darwin":
        return []
    return ["No desktop here: on a headless machine use `claude-tray setup --systemd`."]


def rendered(template: str, command: list[str] | None = None) -> str:
    words = command or [*paths.own_command(), "run"]
    quoted = {
        ".desktop": lambda: " ".join(map(_for_exec_key, words)),
        ".service": lambda: " ".join(_for_unit(w, n == 0) for n, w in enumerate(words)),
        ".plist": lambda: "".join(f"<string>{html.escape(word)}</string>" for word in words),
        ".conf": lambda: shlex.join(words),
    }[Path(template).suffix]()
    icon = str(paths.resource("icons") / f"{paths.APP}-256.png").replace("\\", "\\\\")
    text = (paths.resource("autostart") / template).read_text()
    return Template(text).substitute(command=quoted, icon=icon)


def _for_exec_key(word: str) -> str:
    """Quoted as an argument first, and then escaped again as the value of a key."""
    if not re.fullmatch(r"[\w/.+-]+", word):
        word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
    return word.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")


def _for_unit(word: str, is_program: bool) -> str:
    word = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("\n", "\\n")
    word = word if is_program else word.replace("$", "$$")
    return word if re.fullmatch(r"[\w/.+-]+", word) else f'"{word}"'


def _enable() -> None:
    _wants_path().parent.mkdir(parents=True, exist_ok=True)
    _wants_path().symlink_to(unit_path())


def _text(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        return os.fsdecode(files.read_limited(path, 2**20))
    return None


def _contents() -> dict[Path, bytes]:
    shared = paths.data_dir().parent
    entry = os.fsencode(rendered("launcher.desktop"))
    icons = {
        shared / f"icons/hicolor/{size}x{size}/apps/{paths.APP}.png": (
            paths.resource("icons") / f"{paths.APP}-{size}.png"
        ).read_bytes()
        for size in _SIZES
    }
    return {shared / f"applications/{paths.APP}.desktop": entry, **icons}


def installing_launcher() -> list[Change]:
    contents = {} if sys.platform == "darwin" else _contents()
    if all(path.is_file() and path.read_bytes() == data for path, data in contents.items()):
        return []

    def write() -> None:
        for path, data in reversed(
            contents.items()
        ):  # the icons first, for whoever reads the entry
            files.write_whole(path, data, 0o644)

    return [Change(f"add the launcher {paths.tilde(next(iter(contents)))}, with its icon", write)]


def removing_launcher() -> list[Change]:
    present = [path for path in _contents() if os.path.lexists(path)]

    def remove() -> None:
        for path in present:
            path.unlink()

    return [Change("remove the launcher and its icon", remove)] if present else []
