"""alerter 26: a notification is a file in the folder given first, for as long as it is on screen.

What the user does with it is read from the pipe beside that file.
"""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("screen", type=Path)
parser.add_argument("--version", action="version", version="26.4")
parser.add_argument("--message", required=True)
parser.add_argument("--timeout", type=int, default=0)
parser.add_argument("--json", action="store_true", required=True)
for option in ("--title", "--group", "--actions", "--app-icon"):
    parser.add_argument(option)
given = vars(parser.parse_args())
shown = given.pop("screen") / f"{os.getpid()}.json"

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
signal.signal(signal.SIGALRM, lambda *_: print('{"activationType": "timeout"}') or sys.exit())
signal.alarm(given["timeout"])
try:
    os.mkfifo(shown.with_suffix(".pipe"))
    shown.with_suffix(".new").write_text(json.dumps(given))
    shown.with_suffix(".new").rename(shown)
    print(shown.with_suffix(".pipe").read_text())
finally:
    shown.unlink(missing_ok=True)
