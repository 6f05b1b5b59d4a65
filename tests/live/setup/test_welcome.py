"""`setup` asks whether to reconnect automatically, and ends by saying where the icon is."""

import pytest

from support.world import until
from tray import config

QUESTION = "Reconnect automatically? [y/N]"


def reconnects_automatically():
    return config.Settings().refresh().auto_reconnect


@pytest.mark.quick
def test_a_yes_has_the_running_tray_reconnect_by_itself(world):
    world.configure('# mine\nprobe_url = ""\n')
    claude = world.claude(name="api", link="dropped")
    world.start_tray()

    printed = world.cli("setup", input="y\ny\n").stdout

    assert QUESTION in printed and "are reconnected automatically" in printed
    assert "# mine\n" in (world.settings / "config.toml").read_text()
    until(lambda: claude.connected, "the reconnect", 40)


@pytest.mark.parametrize("answer", ["n\n", "\n"])
def test_a_no_is_asked_for_only_once_until_setup_is_undone(world, answer):
    first = world.cli("setup", input=f"y\n{answer}").stdout
    second = world.cli("setup").stdout
    world.cli("setup", "--remove", "--yes")
    third = world.cli("setup", input="y\n").stdout

    assert [QUESTION in printed for printed in (first, second, third)] == [True, False, True]
    assert not reconnects_automatically() and "are not reconnected automatically" in second


def test_the_end_of_the_input_is_no_answer(world):
    done = world.cli("setup", input="y\n")

    assert done.returncode == 0 and not reconnects_automatically()
    assert QUESTION in world.cli("setup").stdout


@pytest.mark.parametrize("flags", [["--yes"], ["--yes", "--json"]])
def test_yes_does_not_turn_it_on(world, flags):
    printed = world.cli("setup", *flags, input="y\n").stdout

    assert QUESTION not in printed and not reconnects_automatically()


def test_nobody_is_asked_who_has_turned_it_on(world):
    world.configure("auto_reconnect = true")

    assert QUESTION not in world.cli("setup", input="y\nn\n").stdout
    assert reconnects_automatically()


def test_the_last_line_says_where_the_icon_is(world, desktop):
    last_line = world.cli("setup", "--yes").stdout.splitlines()[-1]

    assert "is in your panel's system tray" in last_line
    until(desktop.item, "the icon")


@pytest.mark.parametrize(
    ("variables", "words"),
    [({}, "no icon without a desktop"), ({"XDG_CURRENT_DESKTOP": "GNOME"}, "AppIndicator")],
)
def test_the_last_line_says_why_there_is_no_icon(world, variables, words):
    assert words in world.cli("setup", "--yes", env=variables).stdout.splitlines()[-1]
