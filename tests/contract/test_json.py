"""The JSON that the docs of the last release show, field by field."""

import json

from contract.release import (
    ABSENT,
    HOST,
    LOG_ENTRY,
    OUTCOMES,
    SESSION,
    STATUS,
    TEXT,
    TIME,
    misfits,
    write,
)

from support.world import TRAY, until

PLACED = SESSION | dict.fromkeys(["id", "pane", "socket", "position"], str) | {"pid": int}
SUMMARY = {
    **dict.fromkeys(["id", "path", "first_message", "cwd"], str),
    **dict.fromkeys(["title", "forked_from"], TEXT),
    **dict.fromkeys(["started_at", "updated_at"], TIME),
    "turns": int,
    "size": int,
    "interactive": bool,
    "state": "live",
    "live": True,
}
POST_MORTEM = {
    "id": str,
    "state": "live",
    "path": str,
    "last_tool": "Bash",
    "command": "make",
    "exit_code": 2,
    "result_tail": str,
    "final_reply": TEXT,
    "last_at": TIME,
    "interrupted": bool,
    "in_tool": bool,
}
PROMPT = {"text": "RUN make", "at": TIME, "project": str, "session_id": str, "pasted": [str]}
CHECK = {"name": str, "state": ("ok", "warning", "problem"), "found": str, "fix": TEXT}
EVENT = {
    "format": 1,
    "event": str,
    "title": str,
    "body": str,
    "colour": str,
    "sessions": [SESSION],
    "hosts": [HOST],
    "lost": [ABSENT],
}


def check(document, shape, *filled):
    """`filled` names the lists that must not be empty, since an empty one fits any shape."""
    assert misfits(document, {"format": 1} | shape) == []
    assert [name for name in filled if not document[name]] == []
    return document


def lose_one(world):
    lost = world.claude("--verbose", name="lost", say="hello")
    world.cli("status")
    world.reboot()
    return lost


def test_status_and_watch(world):
    closed = world.claude(say="hello")
    world.cli("status")
    closed.exit()
    lose_one(world)
    world.claude(link="up"), world.claude(question="Go?")
    watch = world.spawn(TRAY, "watch", "--json")
    until(lambda: "\n" in watch.output(), "a line")

    for now in (world.json("status"), json.loads(watch.output().splitlines()[0])):
        check(now, STATUS | {"worst": "needs_human", "sessions": [PLACED]}, "closed")
        asking, connected = now["sessions"]
        assert misfits(asking, {"detail": str, "refusal": str, "hint": str, "url": None}) == []
        assert misfits(connected, {"refusal": None, "hint": None, "url": str}) == []
        assert [(one["flags"], one["position"]) for one in now["lost"]] == [
            (["--verbose"], "work:1.0")
        ]
        assert [(one["name"], one["state"]) for one in now["hosts"]] == [("local", "up")]


def test_an_unreachable_host_has_an_error(world):
    world.program("ssh", "echo no route >&2; exit 255")
    hosts = '{"format": 1, "hosts": [{"name": "box", "target": "box.invalid"}]}'
    write(world.home / ".config/claude-tray/hosts.json", hosts)
    box = {"name": "box", "state": "unreachable", "error": str}

    check(world.json("status", "--host", "box"), {"worst": "unreachable", "hosts": [box]}, "hosts")
    check(world.json("hosts"), {"hosts": [box]}, "hosts")


def test_the_commands_that_look(world):
    live = world.claude(name="api")
    live.pane.say("RUN make")
    until(lambda: live.file["status"] == "waiting")
    result = {"type": "tool_result", "tool_use_id": "1", "content": "Exit code 2\nno rule"}
    with live.transcript.open("a") as transcript:
        transcript.write(json.dumps({"type": "user", "message": {"content": [result]}}) + "\n")

    check(world.json("explain", "api"), PLACED | {"reasons": dict})
    check(world.json("read", "api"), PLACED | {"screen": str})
    check(world.json("sessions"), {"sessions": [SUMMARY], "older": 0}, "sessions")
    check(world.json("show", live.id[:8]), POST_MORTEM)
    check(world.json("history", "make"), {"prompts": [PROMPT]}, "prompts")


def test_the_commands_that_act_and_their_log(world):
    lose_one(world)
    world.claude(name="api", say="hello", link="dropped")
    world.configure('terminal = ["true"]')

    for line, result, more in [
        ("reconnect api", "planned", {}),
        ("reconnect api --apply", "done", {}),
        ("send api hello --wait", "done", {"activity": "ready", "reply": "Stand-in reply."}),
        ("wait api", "done", {"activity": "ready", "reply": "Stand-in reply."}),
        ("cancel-reconnect api", "skipped", {}),
        ("continue api", "refused", {}),
        ("attach api", "done", {}),
        ("up api", "skipped", {}),
        ("restart api", "planned", {}),
        ("resume", "planned", {}),
        ("dismiss", "done", {}),
        ("dismiss nobody", "refused", {}),
    ]:
        (outcome,) = check(world.json(*line.split()), OUTCOMES | more)["outcomes"]
        assert (outcome["action"], outcome["result"]) == (line.split()[0], result)
        is_left_alone = result in ("skipped", "refused")
        assert outcome["refusal"] == (outcome["message"] if is_left_alone else None)

    check(world.json("log"), {"entries": [LOG_ENTRY | {"at": TIME}]}, "entries")


def test_only_the_status_of_this_machine_alone_has_its_time(world):
    check(world.json("status", "--host", "local"), STATUS | {"at": TIME})
    assert "at" not in world.json("status")


def test_next_mute_and_snooze(world):
    world.claude(name="api", question="Go?")
    world.configure('terminal = ["true"]')

    check(world.json("next"), OUTCOMES, "outcomes")
    check(world.json("mute", "api"), {"muted": [{"id": str, "name": "api"}]}, "muted")
    check(world.json("snooze", "45m"), {"seconds": (2700, 2700.0)})


def test_guesses(world):
    world.claude(say="hello")
    world.reboot()
    world.shell()

    guesses = {"guesses": [ABSENT | {"reasons": [str]}]}
    check(world.json("resume", "--guess"), guesses, "guesses")


def test_doctor_and_setup(world):
    setup = {"changes": [str], "problems": [str], "advice": [str]}

    check(world.json("doctor"), {"checks": [CHECK]}, "checks")
    check(world.json("setup"), setup | {"applied": False}, "changes")
    check(world.json("setup", "--yes"), setup | {"applied": True}, "changes", "advice")


def test_the_events_of_on_alert(world):
    received = world.program("to-phone", 'printf "%s\\n" "$(cat)" >>"$0.log"')
    world.configure('on_alert = ["to-phone"]')
    lose_one(world)
    world.claude(question="Go?")
    world.start_tray()
    until(lambda: received().count("\n") >= 2, received)

    events = {event["event"]: event for event in map(json.loads, received().splitlines())}
    check(events["needs_human"], EVENT | {"colour": "amber"}, "sessions")
    check(events["lost"], EVENT | {"colour": "blue"}, "lost")
