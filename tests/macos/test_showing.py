"""AppleScript cannot be run here: these hold which app is told, and that text stays text."""

import shlex
import sys

import pytest

from support.world import until
from tray.base.errors import Refused
from tray.terminal import Emulator
from tray.terminal.windows import focus, macos, opening

ITERM, TERMINAL, GHOSTTY = "com.googlecode.iterm2", "com.apple.Terminal", "com.mitchellh.ghostty"
COMMAND = ["tmux", "-S", '/a b/"$(c)"']


@pytest.fixture
def told(world, monkeypatch):
    """Everything that `osascript` and `open` were given."""
    monkeypatch.setattr(macos, "APP_FOLDERS", ("~/Applications",))
    monkeypatch.setattr(macos.processes, "all_processes", lambda: world.spawned)
    scripted, opened = world.program("osascript"), world.program("open")
    return lambda: scripted() + opened()


def shell_in(world, bundle):
    ready = "print(1); import signal; signal.pause()"
    process = world.spawn(sys.executable, "-c", ready, env={"__CFBundleIdentifier": bundle})
    until(process.output, "it to start")
    return process.pid


@pytest.mark.parametrize("bundle", [ITERM, TERMINAL, GHOSTTY])
def test_the_very_tab_is_put_in_front(world, told, bundle):
    assert focus.raise_terminal_of(shell_in(world, bundle), "/dev/ttys004")

    assert f'tell application id "{bundle}"' in told()
    assert told().endswith(f"--\n/dev/ttys004\n-b\n{bundle}\n")


def test_a_tab_that_its_app_does_not_have_is_not_called_raised(world, told):
    world.program("osascript", "echo false")

    assert not focus.raise_terminal_of(shell_in(world, ITERM), "/dev/ttys004")
    assert told() == ""


@pytest.mark.parametrize("bundle", [ITERM, "com.microsoft.VSCode"])
def test_an_app_that_cannot_be_asked_is_raised_as_it_stands(world, told, bundle):
    world.program("osascript", "exit 1")

    assert focus.raise_terminal_of(shell_in(world, bundle), "/dev/ttys004")
    assert told() == f"-b\n{bundle}\n"


@pytest.mark.parametrize(
    ("in_use", "installed", "chosen"),
    [
        ([ITERM, TERMINAL, ITERM], ["Ghostty"], ITERM),
        ([TERMINAL, "com.apple.Safari", "com.apple.Safari"], ["iTerm"], TERMINAL),
        ([], ["iTerm"], ITERM),
        ([], [], TERMINAL),
    ],
)
def test_a_new_window_is_of_the_terminal_that_the_user_has(world, told, in_use, installed, chosen):
    for bundle in in_use:
        shell_in(world, bundle)
    for name in installed:
        (world.home / f"Applications/{name}.app").mkdir(parents=True)

    opening.open_window(COMMAND)

    until(lambda: told().endswith(f"--\n{shlex.join(COMMAND)}\n"), told)
    assert f'tell application id "{chosen}"' in told()


@pytest.mark.parametrize("bundle", [GHOSTTY, "net.kovidgoyal.kitty", "org.alacritty"])
def test_a_terminal_that_takes_arguments_gets_the_command_as_those(world, told, bundle):
    shell_in(world, bundle)

    opening.open_window(COMMAND)

    until(lambda: told().splitlines()[-3:] == COMMAND, told)
    assert told().startswith(f"-n\n-b\n{bundle}\n--args\n")


def test_the_terminal_in_the_settings_comes_first(world, told):
    shell_in(world, ITERM)
    chosen = world.program("mine")

    opening.open_window(COMMAND, Emulator(["mine"]))

    until(lambda: chosen().splitlines() == COMMAND, chosen)
    assert told() == ""


def test_over_ssh_no_window_opens_on_the_macs_own_screen(world, told):
    world.setenv(SSH_CONNECTION="127.0.0.1 50000 127.0.0.1 22")

    with pytest.raises(Refused, match="or run: tmux -S"):
        opening.open_window(COMMAND)

    assert told() == ""
