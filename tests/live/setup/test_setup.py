import contextlib
import json
import plistlib
import shlex
import sqlite3

import pytest

from support.world import TRAY, need, until
from tray.setup import autostart

THEIRS = {"hooks": [{"type": "command", "command": "echo é"}]}
SAVED = [
    None,
    b"{}",
    b'{"model":"x","n":1.50}',
    b'{\r\n\t"hooks": {\r\n\t\t"SessionEnd": []\r\n\t}\r\n}\r\n',
    b"\xef\xbb\xbf" + json.dumps({"hooks": {"SessionStart": [THEIRS]}, "a": 1}, indent=4).encode(),
    json.dumps({"hooks": {"Stop": [THEIRS]}}, ensure_ascii=False, indent=2).encode("utf-16"),
]
ODD = ['/opt/my apps/100% $HOME "x" it\'s/claude-tray', "run"]


def files_of(world):
    found = (p for p in world.home.rglob("*") if p.is_file() and world.state not in p.parents)
    return {path: path.read_bytes() for path in found}


@pytest.mark.parametrize(
    "mode", [[], pytest.param(["--systemd"], marks=pytest.mark.linux_only("systemd"))]
)
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.macos
def test_twice_is_once_and_remove_undoes_exactly_that(world, saved, mode):
    settings = world.claude_home / "settings.json"
    if saved:
        world.claude_home.mkdir()
        settings.write_bytes(saved)
    before = files_of(world)

    assert world.cli("setup", "--yes", *mode).returncode == 0
    once, hooks = files_of(world), json.loads(settings.read_bytes())["hooks"]
    assert all("claude-tray hook" in str(hooks[event]) for event in ("SessionStart", "SessionEnd"))
    assert autostart.is_enabled()
    assert "Nothing to change" in world.cli("setup", "--yes", *mode).stdout
    assert files_of(world) == once

    assert world.cli("setup", "--remove", "--yes").returncode == 0
    assert files_of(world) == before


@pytest.mark.quick
def test_it_shows_the_changes_and_makes_none_unasked(world):
    before, done = files_of(world), world.cli("setup")

    assert "settings.json" in done.stdout and autostart.entry_path().name in done.stdout
    assert (done.returncode, files_of(world)) == (1, before)


def test_a_symlink_stays_a_symlink(world):
    world.claude_home.mkdir()
    (world.home / "dotfile").write_text("{}")
    (world.claude_home / "settings.json").symlink_to(world.home / "dotfile")

    world.cli("setup", input="y\n")

    assert (world.claude_home / "settings.json").is_symlink()
    assert "SessionEnd" in (world.home / "dotfile").read_text()


@pytest.mark.parametrize(
    ("text", "where"),
    [('{\n "a": 1,\n}', "line "), ("[]", "no JSON object"), ('{"hooks":[]}', "hooks")],
)
def test_settings_that_do_not_parse_are_left_untouched(world, text, where):
    world.claude_home.mkdir()
    (world.claude_home / "settings.json").write_text(text)

    done = world.cli("setup", "--yes")

    assert done.returncode == 1 and where in done.stderr and "settings.json" in done.stderr
    assert (world.claude_home / "settings.json").read_text() == text


@pytest.mark.linux_only("desktop entries")
def test_the_desktop_entry_starts_a_program_with_an_awkward_path(world):
    need("desktop-file-validate", "gio")
    program = world.root / 'my apps/$HOME "x" it\'s/claude-tray'
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\necho "$@" >{world.root}/ran\n')
    program.chmod(0o700)
    entry = world.root / "claude-tray.desktop"
    entry.write_text(autostart.render_template(entry.name, [str(program), "run"]))

    assert world.run("desktop-file-validate", entry).stdout == ""
    world.run("gio", "launch", entry)
    until(lambda: (world.root / "ran").exists() and (world.root / "ran").read_text() == "run\n")


def test_the_other_templates_quote_an_awkward_path():
    agent = plistlib.loads(autostart.render_template("claude-tray.plist", ODD).encode())
    assert agent["ProgramArguments"] == ODD
    assert shlex.split(autostart.render_template("sway.conf", ODD))[1:] == ODD
    unit = autostart.render_template("claude-tray.service", ODD)
    assert 'ExecStart="/opt/my apps/100%% $HOME \\"x\\" it\'s/claude-tray" run' in unit


@pytest.mark.linux_only("systemd and sway")
def test_it_says_what_only_the_user_can_do(world):
    assert "exec /" in world.cli("setup", "--yes", env={"SWAYSOCK": "x"}).stdout
    assert "enable-linger" in world.cli("setup", "--yes", "--systemd").stdout


@pytest.mark.linux_only("desktop entries")
def test_the_launcher_is_valid_and_starts_the_tray_again_after_quit(world):
    need("desktop-file-validate", "gio")
    world.cli("setup", "--yes")
    launcher = world.home / ".local/share/applications/claude-tray.desktop"

    assert world.run("desktop-file-validate", launcher).stdout == ""
    assert list(world.home.glob(".local/share/icons/hicolor/*/apps/claude-tray.png"))
    world.spawn("gio", "launch", launcher)
    until(lambda: "has quit" in world.cli("quit").stdout, "the tray")


def check(world, name, **env):
    return [one for one in world.json("doctor", env=env)["checks"] if one["name"] == name]


@pytest.mark.parametrize(
    ("variable", "config", "line"),
    [
        ("SWAYSOCK", "sway/config", "exec '/my apps/claude-tray' run"),
        ("SWAYSOCK", "sway/config.d/mine", "exec dex -a"),
        ("HYPRLAND_INSTANCE_SIGNATURE", "hypr/start.conf", "exec-once=claude-tray"),
    ],
)
@pytest.mark.linux_only("sway and Hyprland")
def test_a_plain_compositor_starts_it_only_once_its_config_says_so(world, variable, config, line):
    (path := world.home / ".config" / config).parent.mkdir(parents=True)
    path.write_text(f"# {line}\nbindsym Mod4+n exec claude-tray next\nexec claude-tray snooze\n")
    world.cli("setup", "--yes")
    (before,) = check(world, "autostart", **{variable: "x"})
    assert before["state"] == "warning" and "add this line to" in before["fix"]

    path.write_text(f"{line}\r\n")

    assert check(world, "autostart", **{variable: "x"})[0]["state"] == "ok"


def test_where_systemd_runs_the_entries_as_under_uwsm_no_line_is_asked_for(world):
    world.program("systemctl", 'test "$*" = "--user is-active xdg-desktop-autostart.target"')

    assert "add this line" not in world.cli("setup", "--yes", env={"SWAYSOCK": "x"}).stdout
    assert check(world, "autostart", SWAYSOCK="x")[0]["state"] == "ok"


def test_doctor_finds_a_second_account_without_the_hook(world):
    world.cli("setup", "--yes")
    world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={world.home}/.claude-work"])

    assert [one["state"] for one in check(world, "hook")] == ["ok", "warning"]


@pytest.mark.linux_only("systemd is Linux's")
def test_a_copy_of_the_unit_in_place_of_its_link_is_replaced(world):
    link = autostart.unit_path().parent / "default.target.wants/claude-tray.service"
    link.parent.mkdir(parents=True)
    link.write_text("[Service]\n")

    for change in autostart.changes_to_install(systemd=True):
        change.apply()

    assert link.readlink() == autostart.unit_path()


@pytest.mark.linux_only("Hyprland")
def test_a_hyprland_with_a_lua_config_gets_a_line_of_lua(world):
    (folder := world.home / ".config/hypr").mkdir(parents=True)
    (folder / "hyprland.conf").write_text("exec-once = claude-tray\n")  # which it no longer reads
    not_it = [
        '-- hl.exec_cmd("claude-tray")',
        '--[[\nhl.exec_cmd("claude-tray")\n]]',
        'hl.bind("SUPER + N", hl.dsp.exec_cmd("claude-tray next"))',
        'hl.exec_cmd("claude-tray snooze")',
    ]
    (folder / "hyprland.lua").write_text("\n".join(not_it))
    (before,) = check(world, "autostart", HYPRLAND_INSTANCE_SIGNATURE="x")
    advised = before["fix"].partition("config: ")[2]
    assert advised == f'hl.on("hyprland.start", function () hl.exec_cmd("{TRAY} run") end)'

    odd = autostart.render_template("hyprland.lua", ODD)
    for line in (advised, odd, "  hl.exec_cmd('claude-tray')\r", "hl.exec_cmd([[claude-tray &]])"):
        (folder / "autostart.lua").write_text(line)
        assert check(world, "autostart", HYPRLAND_INSTANCE_SIGNATURE="x")[0]["state"] == "ok", line


@pytest.mark.parametrize(
    "command",
    [
        "claude-tray hook; ~/bin/log-session",
        "claude-tray hook",
        "log-session && /opt/claude-tray hook >/dev/null 2>&1 || true",
        "DEBUG=1 claude-tray hook >/dev/null 2>&1 || true",
    ],
)
def test_a_hook_of_the_users_that_runs_ours_is_left_alone(world, command):
    world.claude_home.mkdir()
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
    (settings := world.claude_home / "settings.json").write_text(json.dumps({"hooks": hooks}))

    world.cli("setup", "--yes")
    assert json.loads(settings.read_text())["hooks"]["SessionStart"][0] == hooks["SessionStart"][0]
    world.cli("setup", "--remove", "--yes")

    assert json.loads(settings.read_text()) == {"hooks": hooks}


@pytest.mark.linux_only("systemd is Linux's")
def test_the_setup_that_doctor_advises_keeps_the_unit(world):
    world.cli("setup", "--yes", "--systemd")
    autostart.unit_path().write_text("[Service]\nExecStart=/opt/old/claude-tray run\n")
    assert check(world, "autostart")[0]["fix"] == "Run: claude-tray setup"

    world.cli("setup", "--yes")

    assert TRAY in autostart.unit_path().read_text() and not autostart.entry_path().exists()
    assert check(world, "autostart")[0]["state"] == "ok"


def test_doctor_shows_why_the_hook_failed_until_it_works_again(world):
    claude = world.claude()
    world.cli("setup", "--yes")
    with contextlib.closing(sqlite3.connect(world.state / "store.sqlite")) as database:
        database.execute("BEGIN IMMEDIATE")
        world.run_hook(claude)

    _, failure = check(world, "hook")
    assert failure["state"] == "warning" and "keeps it locked" in failure["found"]

    world.run_hook(claude)
    assert [one["state"] for one in check(world, "hook")] == ["ok"]


def test_what_the_hook_was_given_is_not_in_its_log(world):
    done = world.cli("hook", input='{"token": "hunter2"')

    (line,) = (world.state / "hook.log").read_text().splitlines()
    assert (done.returncode, done.stdout) == (0, "") and "hunter2" not in line
    assert line.endswith("The hook failed. It ended with JSONDecodeError.")
