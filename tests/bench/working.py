"""What the tray costs while its sessions work, and what many lost sessions add."""

import contextlib
import json
import resource
import threading
import time
from statistics import median

from bench.panes import replay
from bench.resting import megabytes, shares_of_a_core
from support.desktop import Desktop
from support.world import entered_world, until

SCREEN = "358-rc-connected-statusline-wide200"
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "1", "content": "a line of output\n" * 1100}
# A working Claude Code turns its spinner ten times a second.
SPINNER = r"while :; do printf '\0337\033[6;1H* Thinking %s\0338' $RANDOM; read -t 0.1; done"


@contextlib.contextmanager
def at_work(sessions):
    """Grow each transcript by 80 kB a second, and change one session's status each second."""
    stop = threading.Event()

    def work():
        tick = 0
        while not stop.wait(0.25):
            at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            message = {"role": "user", "content": [TOOL_RESULT]}
            line = json.dumps({"type": "user", "timestamp": at, "message": message})
            for session in sessions:
                with session.transcript.open("a") as transcript:
                    transcript.write(line + "\n")
            if tick % 4 == 0:
                session = sessions[tick // 4 % len(sessions)]
                status = "busy" if session.file["status"] == "idle" else "idle"
                session.set(status=status, statusUpdatedAt=int(time.time() * 1000))
            tick += 1

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()


def lose_sessions(world, count):
    """Have that many sessions recorded, and end them together with their tmux server."""
    replay(world, count, SCREEN)
    world.cli("status")
    world.reboot()
    until(lambda: len(world.json("status")["lost"]) == count, "the lost sessions")


def cost_at_work(*, lost=0, then=("cat",)):
    """Return the tray's share of a core and its memory, with 15 sessions at work."""
    with entered_world() as world:
        if lost:
            lose_sessions(world, lost)
        Desktop(world).start()
        (world.home / "spinner").write_text(SPINNER)
        sessions = replay(world, 15, SCREEN, then=then)
        tray = world.start_tray()
        time.sleep(8)
        with at_work(sessions):
            (share,) = shares_of_a_core(tray.pid)
        return share, megabytes(tray.pid)


def busy():
    """The cases take turns, three times over, since the machine's speed drifts."""
    cases = {
        "15 working": {},
        "15 working, beside 150 lost": {"lost": 150},
        "15 working, each with a spinner": {"then": ("bash", "../../spinner")},
    }
    costs = {name: [] for name in cases}
    for _ in range(3):
        for name, options in cases.items():
            costs[name].append(cost_at_work(**options))

    alone = median(share for share, _ in costs["15 working"])
    for name, runs in costs.items():
        shares = [share for share, _ in runs]
        megabytes_used = median(size for _, size in runs)
        print(
            f"{name}: {median(shares):.2f}% of a core ({min(shares):.2f} to {max(shares):.2f}), "
            f"{median(shares) / alone:.2f}x, and {megabytes_used:.0f} MB"
        )


def dismiss():
    for count in (50, 150, 450):
        with entered_world() as world:
            lose_sessions(world, count)
            before, began = children_cpu_seconds(), time.monotonic()
            world.cli("dismiss")
            cpu, wall = children_cpu_seconds() - before, time.monotonic() - began
            assert not world.json("status")["lost"]
            print(f"dismiss of {count} lost sessions: {cpu:.2f} s of CPU, {wall:.2f} s in all")


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
