"""One step of setting up, described before it is taken."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tray.base import paths
from tray.store.notes import Notes


class Change(NamedTuple):
    what: str
    apply: Callable[[], None]


ChangesIn = Callable[[Path, Notes], list[Change]]  # a Claude home


def removal(path: Path) -> list[Change]:
    return [Change(f"remove {paths.tilde(path)}", path.unlink)] if os.path.lexists(path) else []
