import sys

from bench import hosts, resting, resuming, scanning, soak, working

PARTS = {
    "scan": scanning.scans,
    "transcript": scanning.transcript,
    "hook": scanning.hook,
    "rest": resting.rest,
    "busy": working.busy,
    "dismiss": working.dismiss,
    "kitty": resting.in_kitty,
    "latency": resting.latency,
    "hosts": hosts.hosts,
    "resume": resuming.resume,
    "soak": soak.soak,
}

for name in sys.argv[1:] or list(PARTS)[:-1]:
    PARTS[name]()
