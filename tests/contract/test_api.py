"""`tray` and `tray.claude`, as docs/api.md of the last release shows them."""

import dataclasses
import inspect
import sys
from operator import attrgetter

import pytest
from contract.release import ABSENT, OUTCOME, SESSION

import tray
from support.world import until
from tray import claude

NAMES = {
    tray: """DEFAULT_RULES Absent Activity Link Observation Outcome RateGuard Rule Session Snapshot
        TrayError Verdict classify evidence_for hint_for load_capture refusal_to_type
        restart_server_mode restore revive scan""",
    claude: """Event PostMortem Prompt SessionFile Summary decode_slug default_home encode_slug
        find_transcript iter_events list_projects list_session_files list_transcripts post_mortem
        prompt_history remote_control_at_startup summarize""",
}
DEFAULTS = {"RULES": tray.DEFAULT_RULES}
FUNCTIONS = {
    "scan": "rules=RULES",
    "classify": "seen, rules=RULES",
    "evidence_for": "observation, verdict, rules=RULES",
    "load_capture": "source",
    "hint_for": "verdict, tmux_name=None",
    "refusal_to_type": "subject",
    "revive": """sessions=(), *, apply=False, include_held_elsewhere=False, force=False,
        automatic=False, guard=None, rules=RULES""",
    "restore": "sessions=(), *, apply=False, progress=None",
    "restart_server_mode": "sessions=(), *, apply=False",
    "RateGuard": "path=None, *, automatic_interval=600, manual_interval=30",
    "RateGuard.wait_remaining": "self, session, *, automatic=False",
    "claude.decode_slug": "slug",
    "claude.default_home": "",
    "claude.encode_slug": "folder",
    "claude.find_transcript": "session_id, home=None",
    "claude.iter_events": "path",
    "claude.list_projects": "home=None",
    "claude.list_session_files": "home=None",
    "claude.list_transcripts": "home=None, project=None",
    "claude.post_mortem": "path",
    "claude.prompt_history": "home=None, containing=''",
    "claude.remote_control_at_startup": "home=None",
    "claude.summarize": "path",
}
# frozen dataclass: its fields and properties
RECORDS = {
    "Snapshot": "worst sessions lost closed hosts blind_spots warnings",
    "Session": " ".join([*SESSION.keys() - {"hint"}, "observation"]),
    "Absent": " ".join(ABSENT),
    "Outcome": " ".join([*OUTCOME, "ok"]),
    "Observation": """key pid process invocation is_server home cwd file transcript pane screen
        blind death memory markers now""",
    "claude.Event": "type at text prompt raw",
    "claude.PostMortem": """last_tool command exit_code result_tail final_reply interrupted in_tool
        last_at""",
    "claude.Prompt": "text at project session_id pasted",
    "claude.SessionFile": """session_id name version status status_at started_at waiting_for
        bridge_id was_connected is_live""",
    "claude.Summary": """id path title first_message turns cwd forked_from started_at updated_at
        size interactive""",
}
ENUMS = {
    "Verdict": """unreachable server_mode no_claude needs_trust needs_human needs_login
        held_elsewhere locked_out reconnecting reconnectable api_stalled connected local_only
        unknown""",
    "Link": "connected reconnecting dropped held_elsewhere locked_out off unknown",
    "Activity": "ready busy gate unauth crashed unknown",
}
REACHABLE = {
    "pane": "id position terminal in_mode synchronized input_off",
    "screen": "lines typed is_empty is_working footer dialog question choice pill mode",
    "transcript": "notice error attempts up_at mode",
    "transcript.notice": "kind at text",
    "transcript.error": "kind at text",
    "memory": "verdict since notice up_at attempts",
    "invocation": "has value",
}
AFTER_EVERY_IMPORT = """
import importlib, inspect, pkgutil, sys
import tray, tray.__main__
for module in pkgutil.walk_packages(tray.__path__, "tray."):
    if not module.name.endswith(".stand_in"):
        try:
            importlib.import_module(module.name)
        except Exception:
            if "macos" not in module.name:
                raise
for package in (tray, tray.claude):
    print(*(name for name in package.__all__ if inspect.ismodule(getattr(package, name))), end="")
print(*map(inspect.isfunction, (tray.scan, tray.revive, tray.restore)), tray.scan().sessions)
"""


def assert_takes(function, parameters):
    released = eval(f"lambda {' '.join(parameters.split())}: 0", {}, DEFAULTS)
    old, new = (inspect.signature(one).parameters for one in (released, function))
    positional = [name for name, one in old.items() if one.kind is not one.KEYWORD_ONLY]
    assert list(new)[: len(positional)] == positional
    for name, was in old.items():
        assert (name, new[name].kind) == (name, was.kind)
        if was.default is not was.empty:
            assert (name, new[name].default) == (name, was.default)
    added = [one for name, one in new.items() if name not in old and str(one)[0] != "*"]
    assert [one.name for one in added if one.default is one.empty] == []


def test_every_name_is_still_public():
    for package, names in NAMES.items():
        assert set(names.split()) - set(package.__all__) == set()
        assert [name for name in package.__all__ if not hasattr(package, name)] == []
    assert issubclass(tray.TrayError, Exception)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_what_it_took(name):
    assert_takes(attrgetter(name)(tray), FUNCTIONS[name])


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_frozen_and_keeps_its_fields_and_properties(name):
    record = attrgetter(name)(tray)
    fields = {field.name for field in dataclasses.fields(record)}
    properties = {name for name in dir(record) if not callable(getattr(record, name))}

    assert record.__dataclass_params__.frozen
    assert set(RECORDS[name].split()) - fields - properties == set()


@pytest.mark.parametrize("name", ENUMS)
def test_an_enum_keeps_its_members_in_order_as_strings(name):
    members, values = getattr(tray, name), ENUMS[name].split()

    assert [str(members[value.upper()]) for value in values] == values
    assert [member for member in members if member in values] == values


def test_a_rule_is_a_verdict_and_a_function():
    seen = tray.Observation()
    rules = [tray.Rule(tray.Verdict.NEEDS_HUMAN, lambda seen: "because")]

    judged = tray.classify(seen, rules)

    assert (judged.verdict, judged.evidence) == ("needs_human", "because")
    assert (judged.link, judged.activity) == ("unknown", "unknown")
    assert tray.evidence_for(seen, "needs_human", rules) == "because"
    assert all(isinstance(one, tray.Rule) for one in tray.DEFAULT_RULES)


def test_no_module_takes_the_place_of_a_public_name(world):
    done = world.run(sys.executable, "-c", AFTER_EVERY_IMPORT)

    assert done.stdout == "True True True ()\n", done.stderr


def test_the_api_imports_no_desktop_library(world):
    code = "from tray import *; from tray.claude import *; import sys; scan(); print(*sys.modules)"
    loaded = set(world.run(sys.executable, "-c", code).stdout.split())

    assert "tray" in loaded
    assert not loaded & {"pystray", "PIL", "Xlib", "dbus_fast", "desktop_notifier"}


def test_a_rule_reaches_all_that_was_observed(world):
    live = world.claude("--model", "opus", name="api", say="hello", link="dropped", box="draft")
    with live.transcript.open("a") as transcript:
        transcript.write(
            '{"type":"assistant","isApiErrorMessage":true,"error":"server_error",'
            '"timestamp":"2026-01-01T00:00:00Z","message":{"content":"API Error: 500"}}\n'
        )
    tray.scan()
    seen = tray.scan().sessions[0].observation

    wanted = [(part, name) for part, names in REACHABLE.items() for name in names.split()]
    assert [(p, name) for p, name in wanted if not hasattr(attrgetter(p)(seen), name)] == []
    assert isinstance(seen, tray.Observation) and isinstance(seen.file, claude.SessionFile)
    assert (seen.pid, seen.home, seen.process) == (live.pid, world.claude_home, "foreground")
    assert (seen.pane.id, seen.pane.position) == (live.pane.id, "work:0.0")
    assert (seen.screen.typed, seen.screen.pill) == (["draft"], "failed")
    assert (seen.file.session_id, seen.file.name, seen.file.status) == (live.id, "api", "idle")
    assert "Transport closed" in seen.transcript.notice.text
    assert seen.memory.verdict == "reconnectable"
    assert seen.invocation.has("--model") and seen.invocation.value("--model") == "opus"
    assert tray.refusal_to_type(seen) and not seen.is_server


def test_scanning_and_reviving_as_documented(world):
    live = world.claude(name="api", link="dropped")
    now = tray.scan()
    (session,), (planned,) = now.sessions, tray.revive()

    assert (session.name, session.verdict) == ("api", tray.Verdict.RECONNECTABLE)
    assert (now.hosts[0].name, now.hosts[0].state, now.hosts[0].error) == ("local", "up", None)
    assert tray.hint_for(session.verdict) and tray.refusal_to_type(session) is None
    assert {tray.hint_for(tray.Verdict(v)) for v in ("connected", "local_only", "unknown")} == {
        None
    }
    assert (planned.name, planned.result, planned.ok) == ("api", "planned", True)
    assert live.keys_received() == b""

    guard = tray.RateGuard(world.root / "guard.sqlite")
    assert [one.result for one in tray.revive(["api"], apply=True, guard=guard)] == ["done"]
    assert live.connected
    assert 0 < guard.wait_remaining(session, automatic=True) <= 600


def test_restoring_as_documented(world):
    lost, told = world.claude(say="hello"), []
    tray.scan()
    world.reboot()

    assert [(one.id, type(one)) for one in tray.scan().lost] == [(lost.id, tray.Absent)]
    assert tray.restore(progress=told.append) == told
    assert [(one.id, one.result) for one in told] == [(lost.id, "planned")]
    assert tray.restart_server_mode() == []


def test_a_rule_of_ones_own_comes_first(world):
    def in_scratch(seen):
        return "a scratch session" if seen.cwd.endswith("/scratch") else None

    world.claude(folder="scratch", link="dropped")
    now = tray.scan([tray.Rule(tray.Verdict.LOCAL_ONLY, in_scratch), *tray.DEFAULT_RULES])

    assert (now.worst, now.sessions[0].evidence) == ("local_only", "a scratch session")


def test_reading_a_claude_home_as_documented(world):
    live = world.claude()
    live.pane.say("RUN make")
    until(lambda: live.file["status"] == "waiting")
    (path,), (file,) = claude.list_transcripts(), claude.list_session_files()
    slug = claude.encode_slug(str(world.folder("app")))

    assert claude.default_home() == world.claude_home
    assert path == claude.find_transcript(live.id) == live.transcript
    assert (file.session_id, file.is_live, claude.list_projects()) == (live.id, True, [slug])
    assert str(claude.decode_slug(claude.encode_slug("/tmp"))) == "/tmp"
    assert (claude.summarize(path).first_message, claude.summarize(path).turns) == ("RUN make", 1)
    assert str(claude.post_mortem(path)) == "It was running Bash: make"
    assert [event.prompt for event in claude.iter_events(path)] == ["RUN make", None]
    assert [prompt.text for prompt in claude.prompt_history(containing="MAKE")] == ["RUN make"]
    assert claude.remote_control_at_startup() is False
