"""Updating, parking and waiting for a reboot, on another machine."""

from support.resuming import outdated
from support.world import running, until
from tray.hosts import answers
from tray.model import planned

BOX = ("--host", "box")


def test_the_tray_here_updates_a_session_there_once_it_is_idle(world, server):
    idle, busy = outdated(server), outdated(server, status="busy")
    tray = world.start_tray()

    outcomes = world.json("restart", "--outdated", "--apply", *BOX)["outcomes"]

    assert [(one["result"], one["pending"]) for one in outcomes] == [
        ("done", False),
        ("refused", True),
    ]
    assert not running(idle.pid) and running(busy.pid)
    busy.set(status="idle")
    until(lambda: "automatically: updated to" in tray.output(), tray.output, 60)


def test_the_menu_parks_and_resumes_there_and_says_what_a_reboot_there_costs(
    world, server, desktop
):
    claude = server.claude("--name", "api", say="hello")
    busy = server.claude(name="busy", status="busy")
    tray = world.start_tray()

    desktop.click("box: Don't reboot yet", "Tell me when it is safe")
    assert desktop.entry("1 finished, 1 working · Safe to reboot")
    desktop.click("Park 1 idle session (")
    claude.gone()
    desktop.click("1 parked", "api (box", "Resume")
    until(lambda: "api (box · work:0) resumed" in tray.output(), tray.output, 60)
    assert "Safe to reboot" not in tray.output()
    busy.set(status="idle")
    until(lambda: "box: Safe to reboot" in tray.output(), tray.output)


def test_the_commands_run_there(world, server):
    server.claude("--name", "api", say="hello")
    busy = server.claude(name="busy", status="busy")

    assert world.cli("park", "api", "--apply", *BOX).returncode == 0
    assert world.cli("wait", "--all", "--timeout", "1", *BOX).returncode == 1
    assert world.cli("wait", "--all").returncode == 0
    drafting = server.claude(name="drafting", box="half a thought")
    careful = world.cli("wait", "--safe-to-reboot", drafting.id, "--timeout", "1", *BOX)
    assert careful.returncode == 1 and "text in its prompt" in careful.stdout
    status = world.json("status", "api", "busy")
    assert [(row["host"], row["name"]) for row in status["parked"]] == [("box", "api")]
    assert status["sessions"][0]["memory"] and status["reboot_costs"][0]["host"] == "box"
    busy.set(question="Go?")
    assert world.json("wait", "--any", *BOX)["outcomes"][0]["host"] == "box"


def test_a_host_with_an_earlier_release_is_not_called_safe_and_keeps_its_warnings():
    status = {"sessions": [], "at": "2026-01-01T00:00:00Z", "warnings": ["one", "two"]}

    earlier = answers.parse_snapshot(status, "box")
    current = answers.parse_snapshot(
        status | {"reboot_costs": [], "warning_kinds": ["transcript_expires", {}]}, "box"
    )

    assert planned.reboot_verdict(earlier, "box") == "Don't reboot yet"
    assert planned.reboot_verdict(current, "box") == "Safe to reboot"
    assert [warning.kind for warning in earlier.scan_warnings] == ["fault", "fault"]
    assert [warning.kind for warning in current.scan_warnings] == ["transcript_expires", "fault"]
