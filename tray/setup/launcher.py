"""The launcher and its icon, by which a desktop knows our notifications and starts the tray."""

import os
import sys
from pathlib import Path

from tray.base import files, paths
from tray.setup import autostart
from tray.setup.change import Change

_SIZES = (48, 256)


def _contents() -> dict[Path, bytes]:
    shared = paths.data_dir().parent
    entry = os.fsencode(autostart.rendered("launcher.desktop"))
    icons = {
        shared / f"icons/hicolor/{size}x{size}/apps/{paths.APP}.png": (
            paths.resource("icons") / f"{paths.APP}-{size}.png"
        ).read_bytes()
        for size in _SIZES
    }
    return {shared / f"applications/{paths.APP}.desktop": entry, **icons}


def installing() -> list[Change]:
    contents = {} if sys.platform == "darwin" else _contents()
    if all(path.is_file() and path.read_bytes() == data for path, data in contents.items()):
        return []

    def write() -> None:
        for path, data in reversed(
            contents.items()
        ):  # the icons first, for whoever reads the entry
            files.write_whole(path, data, 0o644)

    return [Change(f"add the launcher {paths.tilde(next(iter(contents)))}, with its icon", write)]


def removing() -> list[Change]:
    present = [path for path in _contents() if os.path.lexists(path)]

    def remove() -> None:
        for path in present:
            path.unlink()

    return [Change("remove the launcher and its icon", remove)] if present else []
