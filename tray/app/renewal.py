"""Noticing that claude-tray was installed again under the running tray."""

import asyncio
import os
import sys
from pathlib import Path

_SETTLED_SECONDS = 3  # an installer writes its files one by one


class Installation:
    def __init__(self) -> None:
        self._written_at = _written_at()

    async def was_renewed(self) -> bool:
        """Only once the new one is whole, and can start."""
        written_at = _written_at()
        if written_at in (None, self._written_at):
            return False
        await asyncio.sleep(_SETTLED_SECONDS)
        nowhere = asyncio.subprocess.DEVNULL
        trial = await asyncio.create_subprocess_exec(
            sys.executable, "-Pc", "import tray.cli.running", stdin=nowhere, stderr=nowhere
        )
        return await trial.wait() == 0 and _written_at() == written_at


def _written_at() -> int | None:
    """Of the package's first file, which an edit of a checkout seldom touches."""
    try:
        return os.stat(Path(__file__).parents[1] / "__init__.py").st_ctime_ns
    except OSError:
        return None
