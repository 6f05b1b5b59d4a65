"""The running tray on a real panel: what it costs, and how soon its icon follows a change."""

import random
import time
from statistics import median

import psutil

from bench.panes import cpu_seconds, replay, tmux_pid
from support.desktop import Desktop
from support.kitty import Kitty
from support.world import entered_world, until

SECONDS = 60
# Ten frames and one transcript record a second, as a session that streams a reply writes them.
STREAM = r"""while :; do
  for n in 0 1 2 3 4 5 6 7 8 9; do printf '\0337\033[6;1H● word %s\0338' $RANDOM; read -t 0.1; done
  [ ! -L feed ] || echo '{"type":"assistant","message":{"content":"word"}}' >>feed
done"""


def shares_of_a_core(*pids):
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(SECONDS)
    return [(cpu_seconds(pid) - was) / SECONDS * 100 for pid, was in zip(pids, before, strict=True)]


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 2**20


def rest():
    for idle, streaming in ((15, 0), (150, 0), (10, 5)):
        with entered_world() as world:
            desktop = Desktop(world).start()
            replay(world, idle)
            (world.root / "stream").write_text(STREAM)
            for session in replay(world, streaming, then=("bash", f"{world.root}/stream")):
                session.set(status="busy")
                world.run("ln", "-s", session.transcript, f"{session.file['cwd']}/feed")
            tray = world.start_tray()
            desktop.turns("green")
            time.sleep(5)
            ours, tmux = shares_of_a_core(tray.pid, tmux_pid(world))
            cost = f"{ours:.2f}% of a core and {megabytes(tray.pid):.0f} MB; tmux {tmux:.2f}%"
            if streaming:  # tmux draws the streams whether or not anyone watches
                tray.terminate()
                tray.wait()
                cost += f", and {shares_of_a_core(tmux_pid(world))[0]:.2f}% with no tray"
            print(f"{idle} idle, {streaming} streaming: {cost}")


def delays(desktop, sessions, rounds=20, calm_colour="green"):
    """From the write of a session file to the pixels of the icon, at random phases."""
    chance, found = random.Random(1), []
    for _ in range(rounds):
        session = chance.choice(sessions)
        for status, colour in (("waiting", "amber"), ("idle", calm_colour)):
            time.sleep(chance.random())
            began = time.monotonic()
            session.set(status=status)
            until(lambda colour=colour: desktop.colour() == colour)
            found.append(time.monotonic() - began)
    return f"median {median(found):.2f} s, worst {max(found):.2f} s of {len(found)}"


def latency():
    for count in (15, 150):
        with entered_world() as world:
            desktop, sessions = Desktop(world).start(), replay(world, count)
            world.start_tray()
            desktop.turns("green")
            print(f"{count} sessions, from a change to the icon: {delays(desktop, sessions)}")


def in_kitty(count=15):
    """Stand-ins, each in a tab of the real kitty."""
    with entered_world() as world:
        Desktop(world).start()
        kitty = Kitty(world).start()
        for _ in range(count):
            world.claude(pane=kitty.shell(), say="hello")
        (alone,) = shares_of_a_core(kitty.process.pid)
        tray = world.start_tray()
        until(lambda: len(world.ledger()) == count, "the records")  # kitty covers the icon
        time.sleep(5)
        ours, its = shares_of_a_core(tray.pid, kitty.process.pid)
        cost = f"{ours:.2f}% of a core and {megabytes(tray.pid):.0f} MB"
        print(f"{count} idle in kitty: {cost}; kitty {its:.2f}%, and {alone:.2f}% with no tray")
