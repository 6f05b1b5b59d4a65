"""Where the long-lived token of `reauth --setup-token` is kept."""

import os
import zlib
from pathlib import Path

from tray.base import files, paths


def token_path(home: Path) -> Path:
    """One for each Claude home. Not with the settings, which people publish with their dotfiles."""
    return paths.state_dir() / f"tokens/{zlib.crc32(os.fsencode(home)):08x}"


def kept_token(home: Path) -> str | None:
    try:
        return files.read_text(token_path(home), 2**16).strip()
    except (OSError, ValueError):
        return None
