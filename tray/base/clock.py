"""The time, as a machine knows it."""

import functools
import time

from tray.base import processes


class Clock:
    def now(self) -> float:
        """Unix seconds, to compare with Claude Code's files. It can be set, and then jumps."""
        return time.time()

    def uptime(self) -> float:
        """Seconds since the boot, the same in every process. It never jumps."""
        return processes.uptime()

    @functools.cached_property
    def boot(self) -> str:
        """Tells this boot from every other."""
        return processes.boot_id()
