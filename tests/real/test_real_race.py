"""Reconnecting with the key, while dialogs open and a user types at random moments around it.

`STEPS=200 tests/run tests/real/test_real_race.py -n0 -s` is the long run.
"""

import random
import string
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.world import OUTER, until
from tray import RateGuard, scan
from tray.actions import keystrokes, runner
from tray.actions.reconnect import Reconnect
from tray.scanning.machine import Machine

SEED = 20261226
AROUND_SECONDS = 0.15  # on each side of the key


class Racer:
    """A session, and the person at its terminal. Each round is laid out, set off, and checked."""

    def __init__(self, world, real, name):
        self.world, self.real, self.name = world, real, name
        self.chance = random.Random(f"{SEED} {name}")
        flags = "--remote-control", "--permission-mode", "default", "--name", name
        self.pane = world.shell(name)
        self.press = world.viewer(self.pane)  # first, since it resizes the pane
        if real.version <= (2, 1, 251):  # it garbles its own screen once that has scrolled
            self.pane.tmux("resize-window", "-y", "600")
        real.start(*flags, pane=self.pane)
        self.prompts, self.about_to_send = [], threading.Event()

    def status(self):
        return self.real.file(self.pane).get("status")

    def box(self):
        screen = self.pane.screen().rpartition("\xa0")
        return screen[0][-1:] + screen[2].partition("\n")[0].rstrip()

    def await_box(self, text):
        until(lambda: self.box() == text, lambda: f"{text!r} in\n{self.pane.screen()}")

    def lay_out(self, kind):
        self.kind, self.draft = kind, self.word(self.chance.choice([0, 5]) * (kind != "bang"))
        self.about_to_send.clear()
        if kind in ("permission", "mid-turn"):
            self.gate = f"{self.name}-{len(self.prompts)}"
            self.prompts.append(f"HOLD {self.gate} RUN touch approved")
            self.real.say(self.pane, self.prompts[-1])
            until(lambda: self.prompts[-1] in self.real.service.prompts, "the turn")
        self.pane.keys("-l", self.draft)
        until(lambda: self.box().endswith(self.draft), self.pane.screen)

    def interfere(self):
        assert self.about_to_send.wait(60)
        # The moment is the point of this test, so here time is left to pass.
        time.sleep(self.chance.uniform(0, 2 * AROUND_SECONDS))
        if self.kind == "permission":
            self.real.service.released.add(self.gate)
        elif self.kind == "picker":
            self.press(b"\x1bp")
        elif self.kind == "bang":
            self.type("!")
        for letter in self.word(8 * (self.kind in ("typing", "mid-turn", "bang"))):
            self.type(letter)
            self.draft += letter

    def type(self, letter):
        """With a gap after it: a busy 2.1.251 misplaces a `!` that the next key follows at once."""
        self.press(letter.encode())
        time.sleep(self.chance.uniform(0.01, 0.06))

    def check_and_tidy(self):
        if self.kind in ("permission", "picker"):
            self.leave("Do you want to proceed?" if self.kind == "permission" else "Select model")
        if self.draft:
            self.await_box(("!" if self.kind == "bang" else "❯") + self.draft)
        self.pane.keys(*["BSpace"] * len(self.draft), "BSpace")
        until(lambda: self.is_empty() or self.pane.keys("BSpace"), self.pane.screen)  # the `!`
        if self.kind == "mid-turn":
            assert self.status() == "busy"
            self.real.service.released.add(self.gate)
            self.leave("Do you want to proceed?")
        until(lambda: self.status() == "idle" and self.is_empty(), self.pane.screen)

    def leave(self, dialog):
        self.pane.shows(dialog)
        self.real.answer(self.pane, "Escape", lambda: dialog not in self.pane.screen())

    def is_empty(self):
        return self.box()[:1] == "❯" and self.pane.get("cursor_x") == "2"

    def word(self, length):
        return "".join(self.chance.choices(string.ascii_lowercase, k=length))


def test_no_dialog_is_answered_no_draft_changes_and_nothing_reaches_the_model(
    world, real, monkeypatch
):
    world.bind()
    kinds, tally = ["typing", "mid-turn", "permission", "picker", "bang"], Counter()
    racers = [Racer(world, real, f"s{number}") for number in range(len(kinds))]
    by_pane, press = {racer.pane.id: racer for racer in racers}, keystrokes._press_in_a_lull
    machine, guard = Machine(), RateGuard(manual_interval=0)

    def after_the_last_look(live, seen, key):
        racer = by_pane[seen.pane.id]
        if not racer.about_to_send.is_set():
            racer.about_to_send.set()
            time.sleep(AROUND_SECONDS)
        return press(live, seen, key)

    monkeypatch.setattr(keystrokes, "_press_in_a_lull", after_the_last_look)

    for number in range(int(OUTER.get("STEPS") or 10) // len(racers)):
        until(lambda: len(real.service.listeners) == sum(real.connected(r.pane) for r in racers))
        real.drop(*(racer.pane for racer in racers))
        for place, racer in enumerate(racers):
            racer.lay_out(kinds[(number + place) % len(kinds)])
        until(lambda: {session.verdict for session in scan().sessions} == {"reconnectable"})
        for racer in racers:
            with ThreadPoolExecutor() as pool:
                user = pool.submit(racer.interfere)
                (outcome,) = runner.run(Reconnect(machine, guard=guard), [racer.name], apply=True)
                user.result()
            tally[racer.kind, outcome.message] += 1
            assert outcome.result in ("done", "refused"), outcome
            assert real.connected(racer.pane) == outcome.ok, outcome
            racer.check_and_tidy()
        assert sorted(real.service.prompts) == sorted(p for r in racers for p in r.prompts)
        assert not (world.folder("app") / "approved").exists()

    print(*(f"{count:4} {kind}: {said}" for (kind, said), count in sorted(tally.items())), sep="\n")
    assert (
        tally["typing", "reconnected with one keystroke"]
        + tally["mid-turn", "reconnected with one keystroke"]
    )
