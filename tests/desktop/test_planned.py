"""Update all, Park and "Safe to reboot", in the real menu."""

import json

from support.resuming import add_to, outdated
from support.world import need, running, until


def top_level(desktop):
    return [path[0] for path in desktop.menu() if len(path) == 1]


def test_with_nothing_to_do_the_menu_has_no_row_more(world, desktop):
    claude = world.claude(name="api")
    world.start_tray()
    desktop.turns("green")

    summary = "1 session, all well · Safe to reboot"
    assert top_level(desktop) == [summary, "1 idle", "Snooze", "Options", "Quit"]
    assert desktop.entry("1 idle", "api", "Claude Code 2.1.358 · ")
    desktop.click("1 idle", "api", "Restart")
    claude.gone()
    world.find(until(lambda: next(iter(world.session_files()), None), "the new session"))


def test_update_all_shows_who_waits_and_why_and_can_be_cancelled(world, desktop):
    idle = outdated(world, "--name", "idle")
    draft = outdated(world, name="draft", box="half a thought")
    sent = desktop.listen()
    tray = world.start_tray()
    desktop.turns("green")
    assert "2 sessions run an older Claude Code" in top_level(desktop) and sent() == []

    desktop.click("Update all")

    until(lambda: "1 of 2 sessions updated" in tray.output(), tray.output, 60)
    why = "draft (work:1) — waits: the prompt holds unsent text"
    until(lambda: desktop.entry("1 session runs an older Claude Code, 1 to be updated", why))
    desktop.click("Cancel the update")
    until(lambda: desktop.entry("draft (work:1) — runs 2.1.251"), lambda: top_level(desktop))
    assert not running(idle.pid) and running(draft.pid)


def test_a_pending_update_that_fails_is_reported(world, desktop):
    claude = outdated(world, "--name", "api", status="busy")
    tray = world.start_tray()
    desktop.click("Update all")
    until(lambda: "will be updated" in tray.output(), tray.output)
    (world.home / "stand-in/broken").touch()

    claude.set(status="idle")

    until(lambda: "Update failed for api (work:0)" in tray.output(), tray.output, 60)
    desktop.turns("red")


def test_park_leaves_the_phones_sessions_and_the_icon_alone(world, desktop):
    local, phone = world.claude(name="api", say="hello"), world.claude(say="hello", link="up")
    world.start_tray()

    desktop.click("Park 1 idle session (")

    until(lambda: desktop.entry("1 parked", "api (work:0)", "Show"), lambda: top_level(desktop))
    desktop.turns("green")
    assert not running(local.pid) and running(phone.pid)


def test_tell_me_when_it_is_safe_notifies_once_and_outlasts_the_tray(world, desktop):
    told = world.program("tell", 'cat >>"$0.log"')
    world.configure('on_alert = ["tell"]')
    claude = world.claude(name="api", status="busy", box="and then")
    first_tray = world.start_tray()
    until(lambda: desktop.entry("1 working · Don't reboot yet", "Unsent text in the prompt: api"))
    desktop.click("Tell me when it is safe")
    until(lambda: desktop.entry("Tell me when it is safe")["toggle-state"], "the check mark")
    desktop.click("Quit")
    first_tray.wait(20)
    tray = world.start_tray()

    claude.set(status="idle", box="")

    until(lambda: "Safe to reboot" in tray.output() and desktop.shown() == 1, tray.output)
    assert json.loads(until(told, "on_alert"))["event"] == "safe_to_reboot"
    claude.set(status="busy")
    until(lambda: desktop.shown() == 0, "the withdrawal")
    assert not desktop.entry("Tell me when it is safe")["toggle-state"]


def test_with_a_prompt_that_cannot_be_read_the_user_is_told_to_check_it(world, desktop):
    need("script")
    told = world.program("tell", 'cat >>"$0.log"')
    world.configure('on_alert = ["tell"]')
    world.spawn("script", "-qc", "claude", "/dev/null")
    (pid,) = until(world.stand_ins, "the stand-in")
    claude = world.stand_in(pid).set(name="api", status="busy")
    world.start_tray()
    desktop.click("Tell me when it is safe")
    until(lambda: desktop.entry("Tell me when it is safe")["toggle-state"], "the check mark")

    claude.set(status="idle")

    event = json.loads(until(told, "on_alert"))
    assert event["event"] == "check_for_drafts" and "unsent text in api" in event["body"]
    assert top_level(desktop)[0].endswith("Check for drafts before a reboot")
    assert desktop.entry("Prompts that cannot be read: api")


def test_reconnect_works_on_a_waiting_session_while_update_all_is_under_way(world, desktop):
    outdated(world)
    dropped = outdated(world, name="api", link="dropped", status="busy")
    world.bind()
    add_to(world, ".profile", "touch ~/checking; sleep 600")
    world.start_tray()
    desktop.click("Update all")
    until((world.home / "checking").exists, "the first update")

    desktop.click("api", "Reconnect")

    until(lambda: dropped.connected, "the reconnect")
