"""Run by each tool's own Python: prints the wall and CPU time of a first scan and of repeats."""

import json
import resource
import sys
import time

tool, tmux_pid, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    server = time.clock_gettime(~tmux_pid << 3 | 2)
    return time.process_time() + children.ru_utime + children.ru_stime + server


if tool == "xa":
    from xa.revive import revive as scan
else:
    from tray.scanning.machine import Machine

    monitors = []

    def scan():
        monitors[:] = monitors or [Machine()]
        return monitors[0].take_snapshot().sessions


began = time.perf_counter()
found = len(scan())
first = time.perf_counter() - began
scan()
before = cpu()
for _ in range(repeats):
    scan()
print(json.dumps({"found": found, "first": first, "repeat": (cpu() - before) / repeats}))
