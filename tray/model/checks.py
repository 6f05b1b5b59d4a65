"""One finding of `doctor`."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    state: Literal["ok", "warning", "problem"]
    found: str
    fix: str | None = None
