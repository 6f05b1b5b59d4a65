"""Lines that say how long this part of the run has taken."""

import contextlib
import time

began = time.monotonic()


def elapsed():
    return time.monotonic() - began


def say(text):
    print(f"[{elapsed():4.0f} s] {text}", flush=True)


@contextlib.contextmanager
def logging_to(path):
    """Sends what is printed to a file, and counts the seconds from now."""
    global began
    began = time.monotonic()
    with path.open("w") as file, contextlib.redirect_stdout(file):
        yield
