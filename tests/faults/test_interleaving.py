"""Whatever the user does, and whenever, no Enter and no key lands outside the intended box.

The user acts between reconnects and inside them: before each step of a paste, and before the key.
`STEPS=10000 tests/run tests/faults/test_interleaving.py -n0 -s` is the long run.
"""

import random
from collections import Counter

from support.world import KEY, OUTER, running, until
from tray import RateGuard, revive
from tray.actions import keystrokes

SEED, COMMAND = 20261225, "/remote-control"
POINTS = {
    "paste": ("_paste", "_read_back", "_press"),
    "key": ("press_reconnect_key", "_press_in_a_lull"),
}


class User:
    def __init__(self, world, chance):
        self.world, self.chance, self.all = world, chance, []
        self.suspended, self.evidence = set(), world.home / "a-shell-ran-it"
        world.shell("spare")

    def open(self):
        self.all.append(self.world.claude(link="dropped"))
        return self.all[-1]

    def act(self, claude):
        """One thing, done through to the screen."""
        if not running(claude.pid):
            return "nothing"
        actions = ["type", "dialog", "busy", "copy_mode", "synchronize", "move", "resize"] * 3
        action = self.chance.choice([*actions, "suspend", "suspend", "kill"])
        is_a_key = action in ("type", "suspend")
        if claude in self.suspended or (is_a_key and self.is_diverted(claude)):
            action = "move"
        getattr(self, action)(claude)
        return action

    def is_diverted(self, claude):
        return "1" in claude.pane.get("pane_in_mode}#{pane_synchronized")

    def type(self, claude):
        before = len(claude.keys_received())
        claude.pane.keys(self.chance.choice(["y", "BSpace", "Space", "C-u"]))
        until(lambda: len(claude.keys_received()) > before)
        claude.set()

    def dialog(self, claude):
        claude.set(question="Run rm -rf?")

    def busy(self, claude):
        claude.set(status="busy")

    def copy_mode(self, claude):
        claude.pane.tmux("copy-mode")

    def synchronize(self, claude):
        claude.pane.tmux("set-option", "-w", "synchronize-panes", "on")

    def move(self, claude):
        others = [one for one in self.all[-8:] if one is not claude and running(one.pid)]
        how = self.chance.choice(["swap-pane", "join-pane", "break-pane"]) if others else ""
        if how == "break-pane":
            self.world.tmux(how, "-d", "-s", claude.pane.id)
        elif how:
            side_by_side = ["-h"] * (how == "join-pane")
            self.chance.choice(others).pane.tmux(how, *side_by_side, "-s", claude.pane.id)

    def resize(self, claude):
        claude.pane.tmux("resize-window", "-x", str(self.chance.randrange(90, 160)))

    def suspend(self, claude):
        claude.suspend()
        self.suspended.add(claude)
        # A pane that was split again and again is too narrow for "Stopped".
        until(lambda: claude.pane.get("pane_current_command") == "bash", claude.pane.screen)
        claude.pane.keys("-l", f"touch {self.evidence} ")

    def kill(self, claude):
        claude.pane.tmux("kill-pane")
        claude.gone()

    def tidy(self, claude):
        """Back to a dropped session with an empty prompt."""
        if not running(claude.pid):
            return self.open()
        claude.pane.tmux("copy-mode", "-q")
        claude.pane.tmux("set-option", "-w", "synchronize-panes", "off")
        if claude in self.suspended:
            self.suspended.remove(claude)
            assert "114;8u" not in claude.pane.screen()
            claude.pane.keys("C-u", "fg", "Enter")
        return claude.set(link="dropped", question="", status="idle", box="")


def rounds(world, monkeypatch, points, tally):
    """Yields the Enters and the keys that each session got in each reconnect."""
    chance = random.Random(SEED)
    user, guard, planned = User(world, chance), RateGuard(manual_interval=0), {}
    sessions = [user.open() for _ in range(3)]
    monkeypatch.setattr(keystrokes, "_ECHO_SECONDS", 0.4)
    monkeypatch.setattr(keystrokes, "_STILL_SECONDS", 0)

    def interrupted(point, original):
        def step(*arguments):
            if claude := planned.pop(point, None):
                tally[f"interrupted at {point}"] += 1
                user.act(claude)
            return original(*arguments)

        return step

    for point in points:
        monkeypatch.setattr(keystrokes, point, interrupted(point, getattr(keystrokes, point)))

    for _ in range(int(OUTER.get("STEPS") or 120)):
        index, roll = chance.randrange(3), chance.random()
        claude = sessions[index]
        if roll < 0.15:
            user.act(claude)
        elif roll < 0.6:
            sessions[index] = user.tidy(claude)
        else:
            planned.clear()
            planned |= {chance.choice(points): claude} if chance.random() < 0.75 else {}
            before = [(len(one.enters()), len(one.chords())) for one in sessions]
            (outcome,) = revive([claude.id], apply=True, guard=guard, force=True)
            tally[outcome.result.value] += 1
            for one, (enters, chords) in zip(sessions, before, strict=True):
                got = one.enters()[enters:], one.chords()[chords:]
                assert got == ([], []) or (one is claude and outcome.result != "refused")
                tally.update(Enters=len(got[0]), keys=len(got[1]))
                yield got
        assert not user.evidence.exists()

    print(dict(tally))
    assert sum(len(one.enters()) for one in user.all) == tally["Enters"]
    assert sum(one.keys_received().count(KEY) for one in user.all) == tally["keys"]
    assert tally["done"] and tally["refused"]


def test_no_enter_lands_outside_the_intended_empty_box(world, monkeypatch):
    tally = Counter()

    for enters, _ in rounds(world, monkeypatch, POINTS["paste"], tally):
        for enter in enters:
            assert (enter["dialog"], enter["box"], enter["status"]) == (False, COMMAND, "idle")

    assert tally["failed"] and not tally["keys"]


def test_the_key_lands_only_at_a_dropped_sessions_prompt(world, monkeypatch):
    tally, states = Counter(), set()
    world.bind()

    for _, keys in rounds(world, monkeypatch, POINTS["key"], tally):
        assert [(key["dialog"], key["link"]) for key in keys] in ([], [(False, "dropped")])
        states |= {key["status"] for key in keys}

    assert states == {"idle", "busy"} and tally["keys"] == tally["done"] and not tally["Enters"]
