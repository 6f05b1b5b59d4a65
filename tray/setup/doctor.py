"""Checking everything that claude-tray depends on, each with its fix.

What `doctor` says of the terminals.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tray.base import paths, processes
from tray.base.errors import TrayError
from tray.base.text import count, listed, version_key
from tray.claude import commands, environment, keybindings
from tray.config import Settings
from tray.desktop import doctor
from tray.hosts import registry
from tray.hosts.commands import statuses
from tray.model import Check, Session
from tray.scanning.machine import Machine
from tray.setup import autostart, claude_settings, plan, running_tray
from tray.store.database import Store
from tray.terminal import KITTY, ServerList
from tray.terminal.tmux import client


def run_checks(machine: Machine, *, notify: bool = False) -> Iterator[Check]:
    sessions: Sequence[Session] = ()
    server_list = ServerList({})
    with contextlib.suppress(TrayError):
        look = machine.scan_and_save()
        sessions, server_list = look.snapshot.sessions, look.found.server_list
    yield from _terminal_checks(sessions, server_list)
    yield _claude()
    panel, *notifications = doctor.run_checks(notify=notify)
    yield _tray(panel, machine)
    yield from notifications
    yield _autostart()
    for home in plan.homes(machine):
        for name, check in (("hook", _hook), ("key", _key)):
            try:
                yield check(home)
            except TrayError as error:
                yield Check(name, "problem", str(error), "Mend that, then run: claude-tray setup")
    yield _config(machine.settings)
    yield _store(machine.store)
    yield from _hosts()


def _claude() -> Check:
    name, version = "Claude Code", processes.version_of(paths.which(commands.PROGRAM), "--version")
    tested = f"tested: {' to '.join(environment.TESTED_VERSIONS)}"
    if version is None:
        return Check(name, "warning", "`claude` is not on PATH", "Install it, or add it to PATH.")
    if environment.is_newer_than_tested(version):
        fix = "If a verdict is wrong, report it with: claude-tray explain TARGET --save FILE"
        return Check(name, "warning", f"{version} is newer than those {tested}", fix)
    if environment.is_older_than_tested(version):
        return Check(
            name, "warning", f"{version} is older than those {tested}", f"Run: {commands.UPDATE}"
        )
    return Check(name, "ok", f"{version} ({tested})")


def _tray(panel: Check, machine: Machine) -> Check:
    if panel.state != "ok":
        return panel
    if running_tray.noted(machine.notes):
        return panel._replace(found=f"running; {panel.found}")
    return Check("tray", "warning", "claude-tray is not running", "Run: claude-tray")


def _autostart() -> Check:
    compositor = autostart.compositor_without_autostart()
    if not autostart.is_on(compositor):
        fix = autostart.in_place_of_switching(compositor) or "Run: claude-tray setup"
        return Check("autostart", "warning", "it does not start at login", fix)
    if not (compositor or autostart.is_current()):
        found = "what starts at login is of another release or installation, or was edited"
        return Check("autostart", "warning", found, "Run: claude-tray setup")
    is_unit = autostart.unit_path().exists()
    advice = [] if is_unit or sys.platform == "darwin" else autostart.advice(systemd=False)
    return Check("autostart", "ok", "it starts at login", " ".join(advice) or None)


def _hook(home: Path) -> Check:
    if claude_settings.is_hook_installed(home):
        return Check("hook", "ok", f"installed in {paths.tilde(home)}")
    found = f"not in {paths.tilde(home)}: sessions are recorded only while the tray runs"
    return Check("hook", "warning", found, "Run: claude-tray setup")


def _key(home: Path) -> Check:
    file, chord = claude_settings.keybindings_file(home), claude_settings.bound_chord(home)
    where = paths.tilde(file.path)
    if chord is None:
        found = f"not in {where}: Reconnect has to wait for an idle session with an empty prompt"
        return Check("key", "warning", found, "Run: claude-tray setup")
    if file.read()[1] != "utf-8":
        found = f"{where} has a byte order mark, which not every Claude Code can read"
        return Check("key", "warning", found, "Save it as UTF-8 without one.")
    if keybindings.key_bindings_of(home).submit is None:
        found = f"in {where} Enter does not submit, so `send` and Continue are refused"
        return Check("key", "warning", found, f"Bind ctrl+enter to {keybindings.SUBMIT}.")
    return Check("key", "ok", f"{chord} in {where}")


def _config(settings: Settings) -> Check:
    path, config = settings.path, settings.refresh()
    if settings.error:
        return Check("config", "problem", settings.error, "Mend that. No command acts until then.")
    faults = [f"{paths.tilde(home)} is no folder" for home in config.homes if not home.is_dir()]
    programs = (command[0] for command in (config.terminal, config.on_alert) if command)
    faults += [f"{name} is no program" for name in programs if not paths.which(name)]
    if faults:
        return Check("config", "warning", "; ".join(faults), f"Edit {paths.tilde(path)}.")
    return Check("config", "ok", paths.tilde(path) + ("" if path.exists() else " (not present)"))


def _store(store: Store) -> Check:
    fix = "Nothing is typed or resumed until the store works."
    try:
        with store.transaction() as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except TrayError as error:
        return Check("store", "problem", str(error), fix)
    where = paths.tilde(store.path)
    if verdict != "ok":
        return Check("store", "problem", f"{where} is damaged", "Move it away, and it starts anew.")
    if os.stat(store.path).st_mode & 0o077:
        return Check("store", "warning", f"others can read {where}", f"Run: chmod 600 {where}")
    return Check("store", "ok", where)


def _hosts() -> Iterator[Check]:
    listed = registry.load()
    for mistake in listed.mistakes:
        yield Check("hosts", "problem", mistake, "Mend that, or delete it and add the host again.")
    remotes = list(listed.remotes.values())
    for remote, now in zip(remotes, statuses(remotes), strict=True):
        if error_there := now.hosts[0].error:
            fix = f"Check it with: claude-tray hosts add {remote.name} {remote.target}"
            yield Check(f"host {remote.name}", "problem", error_there, fix)
        else:
            yield Check(f"host {remote.name}", "ok", remote.target)


def _terminal_checks(sessions: Sequence[Session], server_list: ServerList) -> Iterator[Check]:
    yield _tmux()
    in_kitty = [session for session in sessions if session.terminal == KITTY]
    if in_kitty or paths.which(KITTY):
        yield _kitty(in_kitty)
    for trouble in server_list.troubles:
        found = f"{trouble.cause} on {paths.tilde(trouble.socket)}"
        yield Check("terminal", "problem", found, "Until that has passed, the icon is never green.")


def _tmux() -> Check:
    version, fix = client.installed_version(), f"Install tmux {client.OLDEST_VERSION} or newer."
    if version is None:
        found = "not found: sessions of a plain terminal are watched, but never mended"
        return Check("tmux", "problem", found, fix)
    if version_key(version) < version_key(client.OLDEST_VERSION):
        return Check("tmux", "problem", f"{version} is too old", fix)
    return Check("tmux", "ok", version)


def _kitty(sessions: Sequence[Session]) -> Check:
    """Someone who runs tmux inside it needs no socket."""
    folder = "${TMPDIR}" if sys.platform == "darwin" else "${XDG_RUNTIME_DIR}"
    fix = (
        "Add these two lines to ~/.config/kitty/kitty.conf, and start kitty again:\n"
        f"allow_remote_control socket-only\nlisten_on unix:{folder}/kitty"
    )
    if cut_off := [session.title for session in sessions if not session.pane]:
        found = f"its socket is off, so these cannot be reconnected: {listed(cut_off)}"
        return Check(KITTY, "warning", found, fix)
    if sessions:
        return Check(KITTY, "ok", f"its socket is on, with {count(len(sessions), 'session')}")
    return Check(KITTY, "ok", "no session runs straight in it; one that does needs its socket", fix)
