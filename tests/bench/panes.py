"""Many cheap sessions: real panes that show a recorded screen, with real files and processes."""

import json
import os
import shlex
import shutil
import time
import uuid
from pathlib import Path

from support import captures
from support.world import until
from tray.base import processes
from tray.claude import encode_slug

FILLER = {"type": "assistant", "message": {"role": "assistant", "content": "word " * 200}}


class Replayed:
    def __init__(self, world, capture, pane, pid, cwd, where):
        now, self.id, self.pane = int(time.time() * 1000), str(uuid.uuid4()), pane
        self.file = capture["session_file"] | {"pid": pid, "sessionId": self.id, "cwd": cwd}
        self.file |= {"procStart": processes.by_pid(pid).start, "tmux": where, "name": f"s{pid}"}
        self.file |= {"startedAt": now - 600_000, "statusUpdatedAt": now - 500_000}
        self.file.pop("pidDomain", None)
        self.path = world.claude_home / f"sessions/{pid}.json"
        self.transcript = world.claude_home / f"projects/{encode_slug(cwd)}/{self.id}.jsonl"
        for path in (self.path, self.transcript):
            path.parent.mkdir(parents=True, exist_ok=True)
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now / 1000 - 500))
        self.turn = json.dumps(FILLER | {"timestamp": at}) + "\n"
        opening = "".join(json.dumps(r | {"timestamp": at}) + "\n" for r in capture["transcript"])
        self.opening = opening
        self.set_length(100)
        self.set()

    def set_length(self, turns):
        """Write the transcript anew: what was recorded, and then that many replies of 1 kB."""
        self.transcript.write_text(self.opening + self.turn * turns)

    def set(self, **fields):
        self.file |= fields
        self.path.write_text(json.dumps(self.file))


def replay(world, count, name="358-rc-connected", then=("cat",)):
    """`then` is the command, renamed `claude`, that each pane goes on to run."""
    capture = captures.load(name)
    size, screen = capture["pane"], world.root / f"{name}.screen"
    cursor = f"\x1b[0m\x1b[{size['cursor_y'] + 1};{size['cursor_x'] + 1}H"
    screen.write_text("\r\n".join(capture["screen"]) + cursor)
    program = world.root / f"as-{then[0]}/claude"
    if not program.exists():
        program.parent.mkdir()
        program.symlink_to(shutil.which(then[0]))
    command = shlex.join(
        ["bash", "-c", f"cat {screen}; exec -a claude {program} {' '.join(then[1:])}"]
    )
    made = []
    for _ in range(count):
        number = len(world.tmux("list-panes", "-a").splitlines())
        dimensions = size["pane_width"], size["pane_height"]
        pane = world.pane(
            f"s{number // 10}", f"exec {command}", folder=f"p{number}", size=dimensions
        )
        pid, where = pane.tmux("display", "-p", "#{pane_pid} #S:#{window_id}.#D").split()
        until(lambda pid=pid: processes.argv(int(pid))[:1] == ["claude"])
        made.append(
            Replayed(world, capture, pane, int(pid), str(world.folder(f"p{number}")), where)
        )
    return made


def tmux_pid(world):
    return int(world.tmux("display", "-p", "#{pid}"))


def cpu_seconds(pid):
    """Its threads by the scheduler's count, and the children that it has waited for."""
    children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(~pid << 3 | 2) + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")
