"""A terminal that can do less than tmux fits behind the same interface."""

from tray.actions import runner
from tray.actions.reconnect import Reconnect
from tray.actions.show import Show
from tray.scanning.machine import Machine
from tray.terminal import (
    Ability,
    Address,
    Pane,
    PaneList,
    ServerFault,
    ServerList,
    Terminal,
    Terminals,
)
from tray.terminal.tmux import Tmux


class ListsOnly(Terminal):
    name, abilities = "plain", Ability(0)

    def __init__(self, pid):
        self.pid, self.trouble = pid, None

    def locate(self, process):
        return Address(self.name, "plain.sock") if process.pid == self.pid else None

    def list_servers(self, known):
        if self.trouble:
            return ServerList({}, (ServerFault("plain.sock", self.trouble),))
        return ServerList({"plain.sock": self.list_panes("plain.sock")})

    def list_panes(self, socket, seconds=None):
        place = socket, "", "t1", self.pid, "main", 1, 0, None
        return PaneList("", {"t1": Pane(*place, terminal=self.name, abilities=self.abilities)}, {})


def test_it_is_watched_and_recorded_beside_tmux_and_never_typed_at(world):
    outside, inside = world.outside_tmux(link="dropped"), world.claude(link="dropped")
    machine = Machine(terminals=Terminals(Tmux(), ListsOnly(outside.pid)))

    outcomes = {outcome.id: outcome for outcome in runner.run(Reconnect(machine), apply=True)}

    assert inside.connected and outside.keys_received() == b""
    assert outcomes[outside.id].position == "main:1.0"
    assert "types text only in tmux" in outcomes[outside.id].refusal
    assert runner.run(Show(machine), ["t1"], apply=True)[0].refusal == "plain cannot show a pane"
    assert world.ledger()[outside.id].place.terminal == "plain"


def test_its_trouble_is_a_blind_spot_that_hides_no_other(world):
    outside, inside = world.outside_tmux(), world.claude()
    plain = ListsOnly(outside.pid)
    plain.trouble = "it speaks a newer protocol"

    snapshot = Machine(terminals=Terminals(Tmux(), plain)).take_snapshot()

    verdicts = {session.pid: session.verdict for session in snapshot.sessions}
    assert verdicts == {inside.pid: "local_only", outside.pid: "unknown"}
    assert snapshot.blind_spots == ("it speaks a newer protocol on plain.sock",)
