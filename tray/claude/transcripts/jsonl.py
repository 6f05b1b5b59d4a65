"""This module reads JSON Lines files of any size, from either end, in bounded memory.

A damaged line, or one longer than `MAX_LINE`, is logged and skipped. The `source` parameters name
the file in that log message.
"""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from tray.base.log import log_fault

MAX_LINE = 8 * 2**20  # bytes
# Reading backward starts with a small block, since the answer is usually in the last few lines.
_FIRST_BLOCK = 2**14
_FULL_BLOCK = 2**17
_HEAD_BYTES = 1024  # of a line, which say what kind of event it is

JsonObject = dict[str, Any]


def parse(line: bytes, source: object) -> JsonObject | None:
    """Return the JSON object on a line, or None if the line has none.

    A damaged line is logged, unless it is a last line that may still be being written.
    """
    try:
        record = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict):
        return record
    if line.endswith(b"\n") and line.strip():
        log_fault(f"Skipped a damaged line in {source}")
    return None


def is_request_dump(line: bytes) -> bool:
    """Return True for a line that holds a whole API request, which repeats messages and tools."""
    return line.startswith(b'{"type":"api-request')


def is_tool_result(line: bytes) -> bool:
    """Return True if the line begins like a tool's result. Those make up most of a transcript."""
    return line.find(b'"tool_result"', 0, _HEAD_BYTES) >= 0


def end_of_whole_lines(file: BinaryIO, size: int) -> int:
    """Return the offset just after the last complete line of a file of this size."""
    last_byte = os.pread(file.fileno(), 1, max(size - 1, 0))
    return size if last_byte == b"\n" else _line_start(file, size)


def forward(file: BinaryIO, source: object) -> Iterator[bytes]:
    """Yield the lines from the file's position on, moving it. The last line may be incomplete."""
    while line := file.readline(MAX_LINE):
        if len(line) < MAX_LINE:
            yield line
            continue
        _log_huge_line(source)
        while line and not line.endswith(b"\n"):
            line = file.readline(_FULL_BLOCK)


def backward(
    file: BinaryIO,
    source: object,
    end: int,
    *,
    start: int = 0,
    needles: tuple[bytes, ...] = (),
    max_bytes: int | None = None,
    stop_at: Callable[[bytes], bool] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Yield each line between the offsets `start` and `end` as (offset, line), newest first.

    With `needles`, only the lines that contain a needle are yielded, and the rest are not even
    split. The search ends after about `max_bytes` bytes, or when `stop_at` is true of the oldest
    line of a block. Both are checked only between blocks, so some older lines may be yielded too.
    `start` must be the beginning of a line.
    """
    lowest_offset = start if max_bytes is None else max(end - max_bytes, start)
    block_size = _FIRST_BLOCK
    while end > lowest_offset:
        block_at = max(end - block_size, start)
        block = os.pread(file.fileno(), end - block_at, block_at)
        # Any block but the oldest may begin in the middle of a line.
        is_oldest_block = block_at == start
        first_line_at = 0 if is_oldest_block else block.find(b"\n", 0, len(block) - 1) + 1

        if not (is_oldest_block or first_line_at):  # the whole block is inside one long line
            if block_size < MAX_LINE:
                block_size = min(block_size * 4, MAX_LINE)
            else:
                _log_huge_line(source)
                end = _line_start(file, block_at)
                block_size = _FIRST_BLOCK
            continue

        for line_at, line in _block_lines_backward(block, first_line_at, needles):
            yield block_at + line_at, line

        if stop_at and not is_oldest_block:
            oldest_line = block[first_line_at : block.find(b"\n", first_line_at) + 1]
            if stop_at(oldest_line):
                return
        end = block_at + first_line_at
        block_size = min(block_size * 2, _FULL_BLOCK)


def _block_lines_backward(
    block: bytes, first_line_at: int, needles: tuple[bytes, ...]
) -> Iterator[tuple[int, bytes]]:
    """Yield the whole lines of a block as (offset in the block, line), last first.

    With `needles`, only the lines that contain a needle are yielded.
    """
    line_end = len(block)
    # Where each needle was last found, or -1. A needle is searched for again only after the loop
    # has passed that place, so that the block is searched just once for each needle.
    positions = dict.fromkeys(needles, line_end)
    while line_end > first_line_at:
        if needles:
            for needle, position in positions.items():
                if position >= line_end:
                    positions[needle] = block.rfind(needle, first_line_at, line_end)
            last_match = max(positions.values())
            if last_match < 0:
                return
            line_end = block.find(b"\n", last_match) + 1 or len(block)
        line_start = block.rfind(b"\n", 0, line_end - 1) + 1
        yield line_start, block[line_start:line_end]
        line_end = line_start


def _line_start(file: BinaryIO, offset: int) -> int:
    """Return the offset at which the line that contains `offset` begins."""
    end = offset
    while end > 0:
        start = max(end - _FULL_BLOCK, 0)
        newline = os.pread(file.fileno(), end - start, start).rfind(b"\n")
        if newline >= 0:
            return start + newline + 1
        end = start
    return 0


def _log_huge_line(source: object) -> None:
    log_fault(f"Skipped a line of over {MAX_LINE // 2**20} MB in {source}")
