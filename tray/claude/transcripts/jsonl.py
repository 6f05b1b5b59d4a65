"""JSON Lines files of any size, read from either end in bounded memory."""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from tray.base.log import log_fault

MAX_LINE = 8 * 2**20
_FIRST_BLOCK, _BLOCK = 2**14, 2**19

Record = dict[str, Any]


def parse(line: bytes, source: object) -> Record | None:
    """The object on a line. A last line that is still being written is no fault."""
    try:
        record = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict):
        return record
    if line.endswith(b"\n") and line.strip():
        log_fault(f"Skipped a damaged line in {source}")
    return None


def is_a_copy(line: bytes) -> bool:
    """Return True for the record of a whole request, which repeats the messages and the tools."""
    return line.startswith(b'{"type":"api-request')


def end_of_whole_lines(file: BinaryIO, size: int) -> int:
    """Return the offset just after the last line that is complete."""
    return (
        size if os.pread(file.fileno(), 1, max(size - 1, 0)) == b"\n" else _line_start(file, size)
    )


def forward(file: BinaryIO, source: object) -> Iterator[bytes]:
    """The lines from the file's position on."""
    while line := file.readline(MAX_LINE):
        if len(line) < MAX_LINE:
            yield line
            continue
        _report_huge(source)
        while line and not line.endswith(b"\n"):
            line = file.readline(_BLOCK)


def backward(
    file: BinaryIO,
    source: object,
    end: int,
    *,
    needles: tuple[bytes, ...] = (),
    most: int | None = None,
    stop_at: Callable[[bytes], bool] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """The lines before `end` with their offsets, newest first.

    With `needles`, only lines that hold one: whole blocks are passed over unparsed. It ends after
    about `most` bytes, or when `stop_at` is true of the oldest line of a block.
    """
    floor, size = 0 if most is None else max(end - most, 0), _FIRST_BLOCK
    while end > floor:
        start = max(end - size, 0)
        block = os.pread(file.fileno(), end - start, start)
        first = block.find(b"\n", 0, len(block) - 1) + 1 if start else 0
        if start and not first:
            if size >= MAX_LINE:
                _report_huge(source)
                end = _line_start(file, start)
            size = min(size * 4, MAX_LINE) if size < MAX_LINE else _FIRST_BLOCK
            continue
        for begin, line in _lines_back(block, first, needles):
            yield start + begin, line
        if stop_at and start and stop_at(block[first : block.find(b"\n", first) + 1]):
            return
        end, size = start + first, min(size * 2, _BLOCK)


def _lines_back(
    block: bytes, first: int, needles: tuple[bytes, ...]
) -> Iterator[tuple[int, bytes]]:
    stop = len(block)
    places = dict.fromkeys(needles, stop)
    while stop > first:
        if needles:
            places = {
                n: at if at < stop else block.rfind(n, first, stop) for n, at in places.items()
            }
            if (last := max(places.values())) < 0:
                return
            stop = block.find(b"\n", last) + 1 or len(block)
        begin = block.rfind(b"\n", 0, stop - 1) + 1
        yield begin, block[begin:stop]
        stop = begin


def _line_start(file: BinaryIO, within: int) -> int:
    while within > 0:
        start = max(within - _BLOCK, 0)
        if (newline := os.pread(file.fileno(), within - start, start).rfind(b"\n")) >= 0:
            return start + newline + 1
        within = start
    return 0


def _report_huge(source: object) -> None:
    log_fault(f"Skipped a line of over {MAX_LINE // 2**20} MB in {source}")
