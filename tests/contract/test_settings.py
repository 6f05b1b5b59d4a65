"""The settings that the docs of the last release show."""

import pytest

MARKERS = """retry dropped held_elsewhere locked_out login other_account unavailable logged_out
    trust dialog server_died server_stopped"""
EVERY_KEY = """
homes = ["~/.claude-work"]
resume = "ask"
continue_interrupted = true
auto_reconnect = true
probe_url = "http://127.0.0.1:1/hello"
terminal = ["wezterm", "start", "--"]
on_alert = ["~/bin/to-phone"]

[intervals]
files = 0.1
tmux = 0.1
host_grace = 1

[notifications]
verdicts = ["unreachable", "server_mode", "no_claude", "needs_trust", "needs_human", "needs_login",
    "held_elsewhere", "locked_out", "reconnecting", "reconnectable", "api_stalled"]
long_turns = false
long_turn_minutes = 0

[markers]
""" + "".join(f'{name} = ["a phrase"]\n' for name in MARKERS.split())
VALID = {
    "every key": EVERY_KEY,
    "the upper limits": """resume = "auto"
        intervals = {files = 60, tmux = 300, host_grace = 3600}
        notifications = {long_turn_minutes = 1440, verdicts = []}""",
    "other spellings": '\ufeffResume = "OFF"\r\nAuto_Reconnect = false\r\nprobe_url = ""\r\n',
}


@pytest.mark.parametrize("name", VALID)
def test_valid_settings_give_no_warning(world, name):
    world.configure(VALID[name])

    assert world.json("status")["warnings"] == []


def test_an_unknown_key_gives_a_warning(world):
    world.configure("no_such_key = 1")

    assert "no_such_key" in world.json("status")["warnings"][0]
