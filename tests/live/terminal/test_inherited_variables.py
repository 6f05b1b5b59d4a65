"""A tmux server or a terminal that we start gets only the login's variables from its caller."""

import pytest

from support.world import until
from tray.base.errors import TrayError
from tray.terminal.others import kitty
from tray.terminal.others.zellij import Zellij
from tray.terminal.panes import Emulator
from tray.terminal.windows import opening

OF_AN_AGENT = {
    "CLAUDECODE": "1",
    "CLAUDE_CODE_MESSAGING_TOKEN": "PLANT-messaging",
    "GH_TOKEN": "PLANT-github",
    "GIT_EDITOR": "true",
    "KUBECONFIG": "/production",
    "XDG_ACTIVATION_TOKEN": "spent",
}
OF_THE_LOGIN = {"SSH_AUTH_SOCK": "/run/agent", "LC_TIME": "C", "TZ": "UTC", "XDG_DATA_DIRS": "/usr"}
LOG_VARIABLES = 'env >"$0.part"; mv "$0.part" "$0.log"'


def assert_only_the_logins(listing):
    found = dict(line.partition("=")[::2] for line in listing.splitlines())
    assert not found.keys() & OF_AN_AGENT.keys()
    assert found.items() >= OF_THE_LOGIN.items()


def test_tmux_that_an_agent_starts_by_resuming_gets_none_of_its_variables(world):
    claude = world.claude(say="hello")
    world.cli("status")
    world.reboot()

    done = world.cli("resume", "--apply", env=OF_AN_AGENT | OF_THE_LOGIN)

    assert done.returncode == 0, done.stdout
    assert_only_the_logins(world.tmux("show-environment", "-g"))
    pane = world.find(claude.id).pane
    assert "PLANT" not in pane.tmux("show-environment")


def test_the_terminal_that_show_opens_gets_only_the_logins_variables(world):
    variables = world.program("my-terminal", LOG_VARIABLES)
    world.setenv(**OF_AN_AGENT, **OF_THE_LOGIN)

    opening.open_window(["true"], Emulator(("my-terminal",)))

    assert_only_the_logins(until(variables))


@pytest.mark.parametrize("terminal", [kitty.Kitty, Zellij])
def test_kitty_and_zellij_get_only_the_logins_variables(world, terminal, monkeypatch):
    variables = world.program(terminal.name, f"{LOG_VARIABLES}; exit 1")
    monkeypatch.setattr(kitty, "_START_SECONDS", 0)
    world.setenv(**OF_AN_AGENT, **OF_THE_LOGIN)

    with pytest.raises(TrayError):
        terminal().server_running(str(world.runtime / "version/socket"))

    assert_only_the_logins(until(variables))
