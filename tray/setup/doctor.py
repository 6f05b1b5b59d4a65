"""This module checks everything that claude-tray depends on, and says how to fix each problem.

`run_checks` gives the order in which `doctor` prints the results, and the checks follow in that
order. The checks of the desktop itself are in the desktop package.
"""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tray.base import files, mounts, paths, processes
from tray.base.errors import TrayError
from tray.base.text import count_noun, join_names, one_line, version_key
from tray.claude import commands, environment, keybindings
from tray.config import Settings
from tray.desktop.doctor import check_desktop
from tray.hosts import registry
from tray.hosts.commands import command_to_add, fetch_statuses
from tray.ledger import hook
from tray.model import Check, Session
from tray.scanning.machine import Machine
from tray.setup import autostart, claude_settings, plan, running_tray
from tray.store.database import Store
from tray.terminal import KITTY, TMUX, ServerList
from tray.terminal.tmux import client
from tray.terminal.windows import focus

_RUN_SETUP = "Run: claude-tray setup"
_MAX_HOOK_LOG_BYTES = 2**14
_GROUP_AND_OTHER_PERMISSIONS = 0o077


def run_checks(machine: Machine, *, notify: bool = False) -> Iterator[Check]:
    """Scan and save the result, run all of `doctor`'s checks, and yield each result in turn.

    The checks run programs such as tmux and claude, and ask each remote host over ssh. `notify`
    also sends a test notification.
    """
    yield from _check_terminals(machine)
    yield _check_claude_code()

    yield from _check_tray_and_notifications(machine, notify=notify)
    yield _check_autostart()
    for home in plan.homes_in_use(machine):
        yield from _check_home(home)
    yield from _check_hook_log()
    yield _check_config(machine.settings)
    yield _check_store(machine.store)
    yield from _check_hosts()


def _check_terminals(machine: Machine) -> Iterator[Check]:
    """Scan and save the result, and then yield the checks of the terminals that are in use.

    tmux is left out if it is not installed and every session is in a terminal that does without it.
    Each terminal server that the scan could not list adds a problem. A failed scan is ignored.
    """
    sessions: Sequence[Session] = ()
    server_list = ServerList({})
    with contextlib.suppress(TrayError):  # the checks can run without a scan
        scan = machine.scan_and_save()
        sessions = scan.snapshot.sessions
        server_list = scan.found_sessions.server_list

    manages_without_tmux = bool(sessions) and all(
        session.in_editor or (session.pane and session.terminal != TMUX) for session in sessions
    )
    if paths.which(TMUX) or not manages_without_tmux:
        yield _check_tmux()
    if kitty_sessions := [session for session in sessions if session.terminal == KITTY]:
        yield _check_kitty(kitty_sessions)
    for fault in server_list.faults:
        finding = f"{fault.cause} on {paths.with_tilde(fault.socket)}"
        fix = "Until claude-tray can reach that terminal again, the icon is not green."
        yield Check("terminal", "problem", finding, fix=fix)


def _check_tmux() -> Check:
    """Run tmux for its version, and return a problem if it is missing, fails or is too old."""
    version = client.installed_version()
    fix = f"Install tmux {client.OLDEST_VERSION} or newer."
    if version is None and (program := paths.which("tmux")):
        finding = f"`{paths.with_tilde(program)} -V` gave no version"
        return Check("tmux", "problem", finding, fix="Run that command yourself to see why.")
    if version is None:
        finding = "not installed. Without it, sessions in a plain terminal cannot be resumed"
        return Check("tmux", "problem", finding, fix=fix)
    if version_key(version) < version_key(client.OLDEST_VERSION):
        return Check("tmux", "problem", f"{version} is too old", fix=fix)
    return Check("tmux", "ok", version)


def _check_kitty(sessions: Sequence[Session]) -> Check:
    """Return a warning if any of these sessions, which run directly in kitty, has no pane.

    That is taken to mean that kitty's socket is off. A session in tmux inside kitty needs none.
    """
    folder = "${TMPDIR}" if sys.platform == "darwin" else "${XDG_RUNTIME_DIR}"
    fix = (
        "Add these two lines to ~/.config/kitty/kitty.conf, and start kitty again:\n"
        f"allow_remote_control socket-only\nlisten_on unix:{folder}/kitty"
    )
    if unreachable := [session.title for session in sessions if not session.pane]:
        finding = f"its socket is off, so these cannot be reconnected: {join_names(unreachable)}"
        return Check(KITTY, "warning", finding, fix=fix)
    return Check(KITTY, "ok", f"its socket is on, with {count_noun(len(sessions), 'session')}")


def _check_claude_code() -> Check:
    """Run `claude --version`, and return a warning if it fails or gives an untested version."""
    name = "Claude Code"
    program = paths.which(commands.PROGRAM)
    if not program:
        fix = "Install it, or add it to PATH."
        return Check(name, "warning", "`claude` is not on PATH", fix=fix)
    version = processes.program_version(program, "--version")
    if version is None:
        finding = f"`{paths.with_tilde(program)} --version` gave no version"
        return Check(name, "warning", finding, fix="Run that command yourself to see why.")

    tested = " to ".join(environment.TESTED_VERSIONS)
    if environment.is_newer_than_tested(version):
        fix = (
            "If a session's state looks wrong, save its screen for a bug report: "
            "claude-tray explain TARGET --save FILE"
        )
        return Check(name, "warning", f"{version} is newer than any tested ({tested})", fix=fix)
    if environment.is_older_than_tested(version):
        fix = f"Run: {commands.UPDATE}"
        return Check(name, "warning", f"{version} is older than any tested ({tested})", fix=fix)
    return Check(name, "ok", version)


def _check_tray_and_notifications(machine: Machine, *, notify: bool) -> Iterator[Check]:
    """Yield the checks that claude-tray runs, and that the desktop can show its icon and alerts.

    On a machine without a desktop only the first is made, unless `notify` asks for a test.
    """
    is_running = running_tray.find_process(machine.notes) is not None
    start = "systemctl --user start claude-tray" if autostart.uses_systemd() else paths.APP
    not_running = Check("tray", "warning", "claude-tray is not running", fix=f"Run: {start}")
    if is_headless() and not notify:
        yield Check("tray", "ok", "running, without a desktop") if is_running else not_running
        return

    desktop = check_desktop(notify=notify)
    if desktop.tray.state != "ok":
        yield desktop.tray
    elif is_running:
        yield desktop.tray._replace(found=f"running, and {desktop.tray.found}")
    else:
        yield not_running
    yield desktop.notifications
    if desktop.test_notification:
        yield desktop.test_notification


def is_headless() -> bool:
    """Return True if nothing shows that this process is on a desktop. On a Mac, return False."""
    names_a_desktop = bool(os.environ.get("XDG_CURRENT_DESKTOP"))
    return not (sys.platform == "darwin" or focus.has_a_desktop() or names_a_desktop)


def _check_autostart() -> Check:
    """Check that the tray starts at login, and that the entry or unit is this installation's.

    The second part is skipped under a compositor that runs no autostart entries.
    """
    compositor = autostart.compositor_without_autostart()
    if not autostart.is_enabled(compositor):
        fix = f"{_RUN_SETUP} --systemd" if is_headless() else _RUN_SETUP
        fix = autostart.manual_toggle_advice(compositor) or fix
        return Check("autostart", "warning", "claude-tray does not start at login", fix=fix)
    if compositor is None and not autostart.is_up_to_date():
        finding = "the entry that starts it at login is out of date, or was edited"
        return Check("autostart", "warning", finding, fix=_RUN_SETUP)

    advice = []
    if not autostart.uses_systemd() and sys.platform != "darwin":
        advice = autostart.remaining_steps(systemd=False)
    return Check("autostart", "ok", "claude-tray starts at login", fix=" ".join(advice) or None)


def _check_home(home: Path) -> Iterator[Check]:
    """Check the hook and the reconnect key in a Claude home. An invalid file is a problem."""
    for name, check in (("hook", _check_hook), ("key", _check_reconnect_key)):
        try:
            yield check(home)
        except TrayError as error:
            yield Check(
                name,
                "problem",
                str(error),
                fix="Correct that file, and then run: claude-tray setup",
            )


def _check_hook(home: Path) -> Check:
    """Check that the hook is installed. Raises TrayError if settings.json is invalid."""
    if claude_settings.is_hook_installed(home):
        return Check("hook", "ok", f"installed in {paths.with_tilde(home)}")
    finding = (
        f"not installed in {paths.with_tilde(home)}, "
        "so sessions are recorded only while the tray is running"
    )
    return Check("hook", "warning", finding, fix=_RUN_SETUP)


def _check_hook_log() -> Iterator[Check]:
    """Yield a warning with the hook's log line, if its last run has failed."""
    try:
        line = files.read_text(hook.error_log_path(), _MAX_HOOK_LOG_BYTES, "replace")
    except OSError:
        return
    fix = "Until it works again, sessions are recorded only while the tray runs."
    yield Check("hook", "warning", one_line(line), fix=fix)


def _check_reconnect_key(home: Path) -> Check:
    """Check that the reconnect key is bound, and that some keystroke submits a prompt.

    A byte order mark in keybindings.json is a warning too. Raises TrayError if the file is invalid.
    """
    file = claude_settings.keybindings_file(home)
    chord = claude_settings.bound_chord(home)
    path = paths.with_tilde(file.path)
    if chord is None:
        finding = (
            f"the reconnect key is not in {path}, "
            "so Reconnect has to wait until a session is idle at an empty prompt"
        )
        return Check("key", "warning", finding, fix=_RUN_SETUP)
    if file.read().encoding != "utf-8":
        finding = f"{path} has a byte order mark, which not every Claude Code can read"
        return Check("key", "warning", finding, fix="Save it as UTF-8 without one.")
    if keybindings.read_key_bindings(home).submit is None:
        finding = f"in {path} Enter does not submit, so `send` and Continue are refused"
        return Check(
            "key", "warning", finding, fix=f"Bind ctrl+enter to {keybindings.SUBMIT_ACTION}."
        )
    return Check("key", "ok", f"Reconnect sends {chord}, which is bound in {path}")


def _check_config(settings: Settings) -> Check:
    """Reload the settings, and check that they are valid and their folders and programs exist."""
    path = settings.path
    config = settings.refresh()
    if settings.error:
        fix = "Correct that line. Until then, commands only look, and change nothing."
        return Check("config", "problem", settings.error, fix=fix)

    faults = []
    for home in config.homes:
        if mounts.hangs(home):
            faults.append(mounts.describe_hang(home))
        elif not home.is_dir():
            faults.append(f"{paths.with_tilde(home)} is not a folder")
    for command in (config.terminal, config.on_alert):
        if command and not paths.which(command[0]):
            faults.append(f"the program {command[0]} was not found")
    if faults:
        return Check("config", "warning", "; ".join(faults), fix=f"Edit {paths.with_tilde(path)}.")

    if not path.exists():
        return Check(
            "config", "ok", f"the defaults apply, since there is no {paths.with_tilde(path)}"
        )
    return Check("config", "ok", paths.with_tilde(path))


def _check_store(store: Store) -> Check:
    """Open the store for writing, and check that it is undamaged and private to this user.

    Opening creates or upgrades the store, and sets aside one that is known to be damaged.
    """
    try:
        with store.transaction() as database:
            (integrity,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except TrayError as error:
        fix = "Nothing is typed or resumed until the store works."
        return Check("store", "problem", str(error), fix=fix)

    path = paths.with_tilde(store.path)
    if integrity != "ok":
        fix = "Move that file away, and claude-tray will start a new one."
        return Check("store", "problem", f"{path} is damaged", fix=fix)
    if os.stat(store.path).st_mode & _GROUP_AND_OTHER_PERMISSIONS:
        fix = f"Run: chmod 600 {shlex.quote(str(store.path))}"
        return Check("store", "warning", f"other users can read {path}", fix=fix)
    return Check("store", "ok", path)


def _check_hosts() -> Iterator[Check]:
    """Yield a problem for each mistake in the list of hosts, and then ask each host over ssh.

    Each host gets a check, which is a problem if it fails or does not answer in time.
    """
    registered = registry.load()
    for mistake in registered.errors:
        fix = "Correct that row, or delete it and add the host again."
        yield Check("hosts", "problem", mistake, fix=fix)

    remotes = list(registered.remotes.values())
    for remote, snapshot in zip(remotes, fetch_statuses(remotes), strict=True):
        name = f"host {remote.name}"
        if error := snapshot.hosts[0].error:
            fix = f"Check it with: {command_to_add(remote)}"
            yield Check(name, "problem", error, fix=fix)
        else:
            yield Check(name, "ok", remote.target)
