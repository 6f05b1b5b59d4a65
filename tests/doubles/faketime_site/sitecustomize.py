"""Gives a Python that runs under libfaketime a time.sleep that works.

When libfaketime 0.9.10 is told to leave the monotonic clock alone, time.sleep raises EINVAL.
subprocess sleeps whenever a child has closed its output and not yet exited, as happens under load.
"""

import select
import time


def sleep(seconds):
    select.select([], [], [], seconds)


time.sleep = sleep
