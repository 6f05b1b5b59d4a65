import re
import time

import pytest

from tray import Verdict, config
from tray.config import editing


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(world, encoding):
    path = world.configure("")
    path.write_bytes(
        'Homes = ["~/b"]\r\nresume = "Auto"\r\n[Intervals]\r\ntmux = 9'.encode(encoding)
    )

    loaded = config.load(path)

    assert (loaded.homes, loaded.resume, loaded.tmux_interval) == ((world.home / "b",), "auto", 9)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\nresume = ask", "line 2"),
        pytest.param("\na" + ".a" * 20_000 + " = 1", "line 2 has more than the limit", id="dots"),
        ("auto_reconect = true", "did you mean auto_reconnect?"),
        ("long_turn_minutes = 5", "did you mean notifications.long_turn_minutes?"),
        ('[notifications]\nverdicts = ["needs_humans"]', "did you mean needs_human?"),
        ('on_alert = "curl x"', "on_alert: expected a list"),
        ("[intervals]\nfiles = nan", "intervals.files: expected a number"),
        ('[intervals]\nfiles = "1"', "to 60, without quotes"),
        ('[markers]\ntrust = [""]', "would match everything"),
    ],
)
def test_a_mistake_is_named_and_the_last_good_settings_hold(world, text, said):
    world.configure('resume = "off"')
    settings = config.Settings()
    settings.refresh()

    world.configure(text)

    assert settings.refresh().resume == "off"
    assert "config.toml" in settings.error and said in settings.error


def test_every_line_of_the_template_is_a_valid_setting():
    live = re.sub(r"^# (?=\w+ = |\[)", "", editing.TEMPLATE, flags=re.M)

    assert config.parse(editing.TEMPLATE) == config.Config()
    assert config.parse(live).terminal == ("kitty",)


def test_the_menu_edits_the_file_and_keeps_the_rest(world):
    path = world.configure("")
    path.write_bytes(b"\xef\xbb\xbf# mine\r\n[Notifications]\r\nVerdicts = [] # none\r\n")

    editing.toggle_auto_reconnect()
    editing.toggle_verdict(Verdict.NEEDS_HUMAN)

    assert config.load(path).auto_reconnect and config.load(path).verdicts == ("needs_human",)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") and b"# none\r\n" in path.read_bytes()


def test_the_menu_leaves_a_broken_file_alone(world):
    path = world.configure("resume = ")

    with pytest.raises(config.ConfigError):
        editing.toggle_auto_reconnect()

    assert path.read_text() == "resume = "


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("# resme = 1\r\n\r\nresme = 1", 3),
        ("resume = 'ask'\n[intervals]\ntmux = 4\n  'files' = 0", 4),
        ("[notifications]\nverdicts = []\n[markers]\nverdicts = []", 4),
        ("\nintervals.tmux = 0", 2),
        ("\n\nintervals = { tmux = 0 }", 3),
    ],
)
def test_a_mistake_is_given_with_its_line(text, line):
    with pytest.raises(ValueError, match=f"^line {line}: "):
        config.parse(text)


def test_the_moment_in_which_an_editor_has_emptied_the_file_does_not_count(world, monkeypatch):
    path, settings = world.configure('resume = "off"'), config.Settings()
    settings.refresh()
    path.write_text("")
    monkeypatch.setattr(time, "sleep", lambda _: path.write_text("resme = 1"))

    assert settings.refresh().resume == "off" and "resme" in settings.error
