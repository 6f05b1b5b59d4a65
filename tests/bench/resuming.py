"""Resume all with the real Claude Code, beside starting the same sessions with nothing checked."""

import statistics
import time

from support.real import Real
from support.resuming import add_to
from support.world import TRAY, Pane, entered_world, until

SESSIONS, ROUNDS = 15, 3


def resume():
    with entered_world() as world:
        real = Real(world)
        ids = [real.converse(real.start()) for _ in range(SESSIONS)]
        add_to(world, ".profile", "sleep 1")  # a shell with plugins

        def are_back():
            panes = [file["tmux"].rpartition(".")[2] for file in world.session_files().values()]
            return len(panes) == SESSIONS and all("❯\xa0" in Pane(world, p).screen() for p in panes)

        def seconds_for(start):
            world.cli("status")
            world.reboot()
            began = time.monotonic()
            start()
            until(lambda: are_back() or time.sleep(0.07), "all sessions", 120)
            return time.monotonic() - began

        def by_hand():
            for session_id in ids:
                world.pane("work", "bash", "-lc", f"claude --resume {session_id}")

        rounds = [
            (seconds_for(lambda: world.spawn(TRAY, "resume", "--apply")), seconds_for(by_hand))
            for _ in range(ROUNDS)
        ]
        ours, floor = map(statistics.median, zip(*rounds, strict=True))
        print(f"{SESSIONS} sessions resumed in {ours:.1f} s, {ours / floor:.1f}x {floor:.1f} s")
