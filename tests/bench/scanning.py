"""One-off costs, beside xa's: scans, a whole command, a post-mortem, the hook."""

import contextlib
import json
import shutil
import sys
import time
from pathlib import Path
from statistics import median

from bench.panes import FILLER, replay, tmux_pid
from support.world import CHECKOUT, TRAY, entered_world

PEER = CHECKOUT / ".venv/peer/bin"
PYTHONS = {"claude-tray": sys.executable, "xa": PEER / "python"}
RUNS = 5
POST_MORTEM = """
import pathlib, sys, time
from {} import {} as read
began = time.perf_counter()
read(pathlib.Path(sys.argv[1]))
print(time.perf_counter() - began)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def timed(world, *commands, runs=15, **more):
    """The median of each. They take turns, so that a slow minute weighs on all alike."""
    times = {command: [] for command in commands}
    for command in commands * runs:
        began = time.perf_counter()
        assert world.run(*command, **more).returncode == 0
        times[command].append(time.perf_counter() - began)
    return [median(seconds) for seconds in times.values()]


def in_process(world, tool, count, *, fresh=False):
    script, results = Path(__file__).with_name("in_process.py"), []
    for _ in range(RUNS):
        if fresh:
            shutil.rmtree(world.state, ignore_errors=True)
        repeats = "1" if tool == "xa" else "20"
        done = world.run(PYTHONS[tool], "-P", script, tool, str(tmux_pid(world)), repeats)
        results.append(json.loads(done.stdout or done.stderr))
        assert results[-1]["found"] == count
    return {key: median(result[key] for result in results) for key in ("first", "repeat")}


def compare(what, ours, theirs):
    print(f"{what}: {ours * 1000:.1f} ms, xa {theirs * 1000:.0f} ms, {theirs / ours:.1f}x")


def scans():
    with entered_world() as world:
        sessions = []
        for count in (15, 150, 500):
            sessions += replay(world, count - len(sessions))
            time.sleep(2)  # a window that printed within this second is read again
            empty = in_process(world, "claude-tray", count, fresh=True)
            ours, theirs = (in_process(world, tool, count) for tool in PYTHONS)
            compare(f"{count} sessions, CPU of a repeat scan", ours["repeat"], theirs["repeat"])
            compare(f"{count} sessions, first scan", ours["first"], theirs["first"])
            compare(f"{count} sessions, first scan, empty store", empty["first"], theirs["first"])
            commands = timed(world, (TRAY, "status", "--json"), (PEER / "xa", "revive"))
            compare(f"{count} sessions, whole command", *commands)
            with transcripts_of(sessions, turns=0):
                commands = timed(world, (TRAY, "status", "--json"), (PEER / "xa", "revive"))
            compare(f"{count} sessions, whole command, transcripts as recorded", *commands)
            if count == 15:
                with transcripts_of(sessions, turns=20_000):
                    grown = in_process(world, "claude-tray", count)
                print(
                    "with transcripts of 21 MB:",
                    *(f"{k} {s * 1000:.1f} ms" for k, s in grown.items()),
                )


@contextlib.contextmanager
def transcripts_of(sessions, turns):
    for session in sessions:
        session.set_length(turns)
    yield
    for session in sessions:
        session.set_length(100)


def transcript():
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "line of output\n" * 200}
    turn = [
        {"type": "assistant", "message": {"role": "assistant", "content": [call]}},
        {"type": "user", "message": {"role": "user", "content": [result]}},
        FILLER,
    ]
    readers = {
        "claude-tray": POST_MORTEM.format("tray.claude", "post_mortem"),
        "xa": POST_MORTEM.format("xa.claude_fs", "transcript_forensics"),
        "summary": POST_MORTEM.format("tray.claude", "summarize"),
    }
    block = "".join(json.dumps(record) + "\n" for record in turn)
    with entered_world() as world:
        for megabytes in (2, 200):
            (path := world.root / "big.jsonl").write_text(block * (megabytes * 2**20 // len(block)))
            for name, script in readers.items():
                python = PYTHONS.get(name, sys.executable)
                runs = [world.run(python, "-c", script, path).stdout.split() for _ in range(RUNS)]
                seconds, peak = (median(float(run[n]) for run in runs) for n in (0, 1))
                print(f"{megabytes} MB, {name}: {seconds * 1000:.2f} ms, {peak / 1024:.0f} MB")


def hook():
    with entered_world() as world:
        claude = world.claude()
        env = {"CLAUDE_PID": str(claude.pid), "TMUX_PANE": claude.pane.id}
        env["TMUX"] = world.tmux("display", "-p", "#{socket_path},#{pid},0")
        event = json.dumps({"session_id": claude.id, "source": "startup"})
        (seconds,) = timed(world, (TRAY, "hook"), runs=21, input=event, env=env)
        assert claude.id in world.ledger()
        print(f"the hook: {seconds * 1000:.0f} ms")
