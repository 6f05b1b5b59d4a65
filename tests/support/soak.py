"""A soak test: it scans without pause while sessions come and go, and does the tray's work."""

import random
import signal
import threading
import time
from types import SimpleNamespace

import psutil

from tray.alerts.notifier import Notifier
from tray.desktop import menu
from tray.ledger.states import Event
from tray.scanning.machine import Machine


def churn(world, scans, every=50):
    """Scan `scans` times, with a new session every `every`. Yield ten samples of resource use."""
    chance = random.Random(7)
    sessions = []
    started = 0
    machine = Machine()
    this_process = psutil.Process()
    on_screen = set()
    outlet = SimpleNamespace(
        notify=lambda notification_id, *_: on_screen.add(notification_id),
        withdraw=on_screen.discard,
    )
    notifier = Notifier(machine.notes, outlet)
    world.shell()
    for number in range(1, scans + 1):
        if number % every == 1:
            if len(sessions) >= 5:
                _end(sessions.pop(chance.randrange(len(sessions))), chance, machine)
            sessions.append(world.claude(say="hello", link=chance.choice(["up", "dropped", "off"])))
            chance.choice(sessions).set(question=chance.choice(["", "Go?"]))
            (world.claude_home / f"sessions/{number % 7}.json").write_text("{" * number)
            started += 1
        snapshot = machine.take_snapshot()
        menu.build_appearance(snapshot, time.time())
        notifier.update(snapshot, machine.settings.config, number, shutting_down=False)
        if number % (scans // 10) == 0:
            yield {
                "scans": number,
                "sessions": started,
                "rss_mb": round(this_process.memory_info().rss / 2**20, 1),
                "descriptors": this_process.num_fds(),
                "threads": threading.active_count(),
                "records": len(machine.ledger.records()),
                "notifications": len(on_screen),
                "state_kb": sum(path.stat().st_size for path in world.state.rglob("*")) // 1024,
            }


def _end(claude, chance, machine):
    """End the session in a random way, and close its pane."""
    claude.set(question="")
    ending = chance.choice([None, signal.SIGTERM, signal.SIGKILL])
    if ending:
        claude.kill(ending)
    else:
        claude.exit()
    if ending == signal.SIGKILL:  # the user dismisses it
        machine.take_snapshot()
        machine.ledger.note_event(claude.id, Event.DISMISSED)
        claude.path.unlink(missing_ok=True)
    claude.pane.tmux("kill-pane")
