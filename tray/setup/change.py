"""One step of setting up, described before it is taken."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tray.base import paths


class Change(NamedTuple):
    what: str
    apply: Callable[[], None]


def removal(path: Path) -> list[Change]:
    return [Change(f"remove {paths.tilde(path)}", path.unlink)] if os.path.lexists(path) else []
