"""This module makes the tray start at login, and installs its launcher.

The tray is started by an autostart entry (a LaunchAgent on macOS) or by a systemd user unit. Plain
sway and Hyprland run no autostart entries, so there the user is told what to add to their config.
The launcher lets a Linux desktop start the tray from its menu, and recognise its notifications.

All of these are rendered from the templates in autostart/. The `changes_to_...` functions write
nothing: they return `Change`s, so that `setup` can list them and ask first.
"""

import contextlib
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
from tray.terminal.windows import focus

# A line of a compositor's config that starts the tray, or has dex run the autostart entries.
_EXEC_LINE = re.compile(
    r"^\s*exec[\w-]*[\s=][^#\n]*?(?<![\w.-])(?P<program>claude-tray|dex)['\"]?"
    r"(\s+(run|-a|--autostart)\b|\s*$)",
    re.MULTILINE,
)
# The same in Hyprland's Lua config: `hl.exec_cmd("claude-tray run")`, outside of a comment.
_LUA_EXEC_LINE = re.compile(
    r"^(?:(?!--).)*?\bhl\.exec_cmd\s*\(?\s*(?:[\"']|\[=*\[).*?(?<![\w.-])"
    r"(?P<program>claude-tray|dex)\\?['\"]?(\s+(run|-a|--autostart)\b|\s*([\"')&]|\]=*\]|$))",
    re.MULTILINE,
)
_LUA_BLOCK_COMMENT = re.compile(r"--\[(=*)\[.*?\]\1\]", re.DOTALL)
# A line with which a desktop's settings turn an autostart entry off.
_DISABLED_LINE = re.compile(
    r"^(Hidden\s*=\s*true|X-GNOME-Autostart-enabled\s*=\s*false)", re.MULTILINE
)
_NEEDS_NO_QUOTES = re.compile(r"[\w/.+-]+")

_MAX_FILE_SIZE = 2**20
_FILE_MODE = 0o644
_LAUNCHER_ICON_SIZES = (48, 256)


class Change(NamedTuple):
    """A step of `setup`, which is described to the user before it is applied."""

    description: str  # completes the sentence "This will ..."
    apply: Callable[[], None]


# Compositors that run no autostart entries


class Compositor(NamedTuple):
    """A Wayland compositor that runs no autostart entries by itself."""

    name: str
    variable: str  # the environment variable that is set while it runs
    config_folder: str  # the name of its folder in ~/.config

    @property
    def uses_lua(self) -> bool:
        """True for a Hyprland that has a hyprland.lua, and so ignores its hyprland.conf."""
        return (paths.config_dir().parent / self.config_folder / f"{self.name}.lua").exists()

    def started_programs(self) -> set[str]:
        """Read the compositor's config, and return which of "claude-tray" and "dex" it starts.

        This looks in every file of its folders that has the format in use, whether or not the
        compositor loads that file. Unreadable files are skipped. dex is a program that runs
        autostart entries.
        """
        folders = (
            paths.config_dir().parent / self.config_folder,
            Path.home() / f".{self.config_folder}",
        )
        uses_lua = self.uses_lua
        programs: set[str] = set()
        for folder in folders:
            for path in folder.rglob("*"):
                with contextlib.suppress(OSError):
                    programs |= _started_by_lua(path) if uses_lua else _started_by_config(path)
        return programs


_COMPOSITORS = (
    Compositor("sway", variable="SWAYSOCK", config_folder="sway"),
    Compositor("hyprland", variable="HYPRLAND_INSTANCE_SIGNATURE", config_folder="hypr"),
)


def compositor_without_autostart() -> Compositor | None:
    """Return the running sway or Hyprland if nothing runs the autostart entries for it, else None.

    systemd can run them, as it does under uwsm, and so can dex. Finding out may run systemctl, and
    read the compositor's config.
    """
    compositor = _running_compositor()
    if compositor is None or _systemd_runs_entries() or "dex" in compositor.started_programs():
        return None
    return compositor


def _running_compositor() -> Compositor | None:
    """Return sway or Hyprland if the environment shows that it is running, or else None."""
    desktop = os.environ.get("XDG_CURRENT_DESKTOP", "").lower()
    for compositor in _COMPOSITORS:
        if compositor.name in desktop or os.environ.get(compositor.variable):
            return compositor
    return None


def _systemd_runs_entries() -> bool:
    """Return True if systemd seems to run the autostart entries in this login.

    Any variable that shows uwsm counts as a yes. Otherwise this runs systemctl to ask.
    """
    if "uwsm" in os.environ.get("DESKTOP_SESSION", ""):
        return True
    if any(name.startswith("UWSM_") for name in os.environ):
        return True
    return output_of("systemctl", "--user", "is-active", "xdg-desktop-autostart.target") is not None


def _started_by_config(path: Path) -> set[str]:
    """Return what the file starts, if it is named "config" or "*.conf", or is in a folder "*.d"."""
    if not (path.name == "config" or path.suffix == ".conf" or path.parent.suffix == ".d"):
        return set()
    text = files.read_text(path, _MAX_FILE_SIZE, "replace")
    return {match["program"] for match in _EXEC_LINE.finditer(text)}


def _started_by_lua(path: Path) -> set[str]:
    """Return what the file starts, if it is named "*.lua"."""
    if path.suffix != ".lua":
        return set()
    text = _LUA_BLOCK_COMMENT.sub("", files.read_text(path, _MAX_FILE_SIZE, "replace"))
    return {match["program"] for match in _LUA_EXEC_LINE.finditer(text)}


# The autostart entry and the systemd unit


def entry_path() -> Path:
    """Return the path of the autostart entry, which on macOS is a LaunchAgent."""
    if sys.platform == "darwin":
        return Path.home() / "Library/LaunchAgents/claude-tray.plist"
    return paths.config_dir().parent / "autostart/claude-tray.desktop"


def unit_path() -> Path:
    """Return the path of the systemd user unit."""
    return paths.config_dir().parent / "systemd/user/claude-tray.service"


def _unit_link_path() -> Path:
    """Return the path of the link that enables the unit, as `systemctl --user enable` makes it."""
    return unit_path().parent / "default.target.wants" / unit_path().name


def uses_systemd() -> bool:
    """Return True if the user unit is installed, whether or not it is enabled."""
    return unit_path().exists()


def is_enabled(compositor: Compositor | None = None) -> bool:
    """Return True if the unit is enabled, or the autostart entry exists and is not turned off.

    Pass the result of `compositor_without_autostart`. With such a compositor, a line in its config
    that starts the tray counts instead of the autostart entry.
    """
    if _unit_link_path().exists():
        return True
    if compositor:
        return paths.APP in compositor.started_programs()
    entry = _read_text(entry_path())
    return entry is not None and not _DISABLED_LINE.search(entry)


def is_up_to_date() -> bool:
    """Return True if starting at login is set up, and `setup` would change nothing about it.

    The systemd unit is checked if it is installed, and otherwise the autostart entry. Having both
    counts as out of date.
    """
    return not changes_to_install(systemd=uses_systemd())


def changes_to_install(*, systemd: bool = False) -> list[Change]:
    """Return the changes that install the autostart entry or, with systemd=True, the user unit.

    They also remove the other of the two. The list is empty if all is up to date.
    """
    path = unit_path() if systemd else entry_path()
    text = render_template(path.name)

    def write() -> None:
        files.write_atomically(path, os.fsencode(text), _FILE_MODE)

    changes = []
    if _read_text(path) != text:
        changes.append(
            Change(f"write {paths.with_tilde(path)}, which starts the tray at login", write)
        )

    link = _unit_link_path()
    if not systemd:
        return changes + _changes_to_delete(link, unit_path())
    if not link.is_symlink():
        changes.append(Change(f"enable it with the link {paths.with_tilde(link)}", _enable_unit))
    return changes + _changes_to_delete(entry_path())


def changes_to_remove() -> list[Change]:
    """Return the changes that remove the entry and the unit."""
    return _changes_to_delete(entry_path(), _unit_link_path(), unit_path())


def toggle() -> None:
    """Turn starting at login off if it is on, and on if it is off, by writing or deleting files.

    A unit is only disabled and its file stays, so that the next toggle enables the unit again.
    Without a unit, the autostart entry is used. Raises OSError if a file cannot be changed.
    """
    if is_enabled():
        changes = _changes_to_delete(entry_path(), _unit_link_path())
    else:
        changes = changes_to_install(systemd=uses_systemd())
    for change in changes:
        change.apply()


def manual_toggle_advice(compositor: Compositor | None) -> str | None:
    """Return how to toggle starting at login by hand, or None if `toggle` can do it.

    Pass the result of `compositor_without_autostart`. With such a compositor and no systemd unit,
    the user has to edit the compositor's config, which claude-tray never writes.
    """
    if compositor is None or uses_systemd():
        return None
    if is_enabled(compositor):
        return f"To stop that, take the line with {paths.APP} out of {compositor.name}'s config."
    return _how_to_start_in(compositor)


def remaining_steps(*, systemd: bool) -> list[str]:
    """Return the advice on what the user must still do after `setup`, or [] if nothing.

    That is to start the unit if systemd=True. Otherwise it is to add a line to the compositor's
    config, or to use `--systemd` on a machine without a desktop.
    """
    if systemd:
        return [
            "To start it now, run: "
            "systemctl --user daemon-reload && systemctl --user start claude-tray"
        ]
    compositor = compositor_without_autostart()
    if compositor and not is_enabled(compositor):
        return [_how_to_start_in(compositor)]
    if sys.platform == "darwin" or focus.has_a_desktop():
        return []
    return ["Autostart works only on a desktop. Without one, run: claude-tray setup --systemd"]


def _how_to_start_in(compositor: Compositor) -> str:
    """Return the advice to add the line that starts the tray to the compositor's config."""
    suffix = ".lua" if compositor.uses_lua else ".conf"
    line = render_template(compositor.name + suffix).strip()
    return f"To start claude-tray at login, add this line to {compositor.name}'s config: {line}"


def _changes_to_delete(*candidates: Path) -> list[Change]:
    """Return a change that deletes each of these paths that exists, even as a broken link."""
    return [
        Change(f"remove {paths.with_tilde(path)}", path.unlink)
        for path in candidates
        if os.path.lexists(path)
    ]


def _enable_unit() -> None:
    """Create the link that makes systemd start the unit at login. This does not start the unit."""
    link = _unit_link_path()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)  # a copy of the home folder may have turned the link into a file
    link.symlink_to(unit_path())


def _read_text(path: Path) -> str | None:
    """Return the file's text, or None if it is missing or unreadable."""
    try:
        return os.fsdecode(files.read_limited(path, _MAX_FILE_SIZE))
    except OSError:
        return None


# The launcher


def changes_to_install_launcher() -> list[Change]:
    """Return the change that writes the launcher and its icons, or [] if they are up to date.

    Returns [] on macOS, which has no launcher. Raises OSError if an existing file is unreadable.
    """
    if sys.platform == "darwin":
        return []
    contents = _launcher_files()
    if all(path.is_file() and path.read_bytes() == data for path, data in contents.items()):
        return []

    def write() -> None:
        # The icons go first, so that a desktop that notices the launcher finds them.
        for path, data in reversed(contents.items()):
            files.write_atomically(path, data, _FILE_MODE)

    return [Change(f"add the launcher {paths.with_tilde(_launcher_path())}, with its icon", write)]


def changes_to_remove_launcher() -> list[Change]:
    """Return the change that deletes the launcher and its icons, if any of them exists."""
    existing = [path for path in _launcher_files() if os.path.lexists(path)]
    if not existing:
        return []

    def remove() -> None:
        for path in existing:
            path.unlink()

    return [Change("remove the launcher and its icon", remove)]


def _launcher_path() -> Path:
    return paths.data_dir().parent / f"applications/{paths.APP}.desktop"


def _launcher_files() -> dict[Path, bytes]:
    """Return what the launcher and then each of its icons should hold, by installed path."""
    contents = {_launcher_path(): os.fsencode(render_template("launcher.desktop"))}
    for size in _LAUNCHER_ICON_SIZES:
        source = paths.resource_dir("icons") / f"{paths.APP}-{size}.png"
        target = paths.data_dir().parent / f"icons/hicolor/{size}x{size}/apps/{paths.APP}.png"
        contents[target] = source.read_bytes()
    return contents


# The templates


def render_template(template: str, command: list[str] | None = None) -> str:
    """Return the text of a template in autostart/, with the command and the icon filled in.

    `template` is the file's name, such as "sway.conf", whose suffix decides how the command is
    quoted. The default command runs this installation's tray.
    """
    quote_by_suffix: dict[str, Callable[[list[str]], str]] = {
        ".desktop": _quote_for_desktop_entry,
        ".service": _quote_for_unit,
        ".plist": _quote_for_plist,
        ".conf": shlex.join,
        ".lua": _quote_for_lua,
    }
    quote = quote_by_suffix[Path(template).suffix]
    quoted_command = quote(command or [*paths.claude_tray_command(), "run"])
    icon = str(paths.resource_dir("icons") / f"{paths.APP}-256.png").replace("\\", "\\\\")
    text = (paths.resource_dir("autostart") / template).read_text()
    return Template(text).substitute(command=quoted_command, icon=icon)


def _quote_for_desktop_entry(command: list[str]) -> str:
    """Return the command as the value of a desktop entry's Exec key."""
    words = []
    for word in command:
        # Each word is quoted as an argument first, and then escaped again as part of a value.
        if not _NEEDS_NO_QUOTES.fullmatch(word):
            word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
        words.append(word.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n"))
    return " ".join(words)


def _quote_for_unit(command: list[str]) -> str:
    """Return the command as the value of a systemd unit's ExecStart."""
    words = []
    for index, word in enumerate(command):
        word = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("\n", "\\n")
        if index > 0:  # systemd expands variables in the arguments, but not in the program
            word = word.replace("$", "$$")
        words.append(word if _NEEDS_NO_QUOTES.fullmatch(word) else f'"{word}"')
    return " ".join(words)


def _quote_for_plist(command: list[str]) -> str:
    """Return the command as the elements of a LaunchAgent's ProgramArguments array."""
    import html  # noqa: PLC0415 - takes 0.5 MB, and only a Mac needs it

    return "".join(f"<string>{html.escape(word)}</string>" for word in command)


def _quote_for_lua(command: list[str]) -> str:
    """Return the command as a Lua string that holds a line for the shell."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", shlex.join(command)).replace("\n", "\\n")
    return f'"{escaped}"'
