"""A JSON file of the user's, which is written back in the encoding that it was saved in."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError, reason

_EMPTY = "{}\n"


def as_read(text: str) -> str:
    return text if text.strip() else _EMPTY


class JsonFile(NamedTuple):
    """Each method raises TrayError, and leaves the file untouched, if it has a mistake."""

    path: Path
    limit: int
    check_shape: Callable[[Any], object]  # raises ValueError

    def text(self) -> str:
        return self.read()[0]

    def read(self) -> tuple[str, str]:
        """Its text and its encoding. One that is missing or blank reads as an empty object."""
        try:
            data = files.read_limited(self.path, self.limit)
            text = as_read(data.decode(files.encoding_of(data), "surrogateescape"))
            self.check_shape(json.loads(text))
        except FileNotFoundError:
            return _EMPTY, "utf-8"
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except (OSError, ValueError, RecursionError) as error:
            problem = reason(error)
        else:
            return text, files.encoding_of(data)
        raise TrayError(f"{paths.tilde(self.path)} was left untouched: {problem}")

    def rewrite(self, edit: Callable[[str], str]) -> str:
        """It is read again first: Claude Code may have written it since the preview."""
        text, encoding = self.read()
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise TrayError(f"{paths.tilde(self.path)} is read-only, and was left untouched")
        text = edit(text)
        files.write_whole(self.path, text.encode(encoding, "surrogateescape"))
        return text

    def delete(self) -> None:
        """A symlink stays, as it did when the file was made."""
        Path(os.path.realpath(self.path)).unlink()
