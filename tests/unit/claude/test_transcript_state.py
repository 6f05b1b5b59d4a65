import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import captures
from tray.base.log import RepeatedFaultFilter
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.state import Stage, TranscriptStateReader, transcript_state_of

DROP = "Remote Control disconnected — Transport closed — run /remote-control to reconnect"
NOTICE = {"type": "system", "subtype": "informational", "content": DROP}
TURN = {"type": "assistant", "message": {"content": "x" * 1000}}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.fixture
def path(world):
    return world.root / "transcript.jsonl"


def test_reading_from_the_end_agrees_with_reading_everything(path):
    for name in captures.NAMES:
        records = captures.load(name)["transcript"]
        path.write_bytes(lines(*records))
        whole = transcript_state_of(map(Event, records), path.stat().st_mtime)
        tail = TranscriptStateReader(path).read()

        assert (tail.notice, tail.attempts, tail.error) == (
            whole.notice,
            whole.attempts,
            whole.error,
        )


def test_the_last_notice_is_found_however_far_back_in_bounded_memory(path):
    path.write_bytes(lines(NOTICE) + lines(TURN) * 40_000)
    tracemalloc.start()

    digest = TranscriptStateReader(path).read()

    assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    tracemalloc.stop()
    assert digest.notice.text == DROP


def test_only_what_was_appended_is_read_again(path, monkeypatch):
    path.write_bytes(lines(TURN) * 100)
    reader, parsed, parse = TranscriptStateReader(path), [], jsonl.parse
    reader.read()
    monkeypatch.setattr(
        jsonl, "parse", lambda line, source: parsed.append(1) or parse(line, source)
    )

    with path.open("ab") as file:
        file.write(lines(NOTICE))

    assert reader.read().notice.text == DROP
    assert len(parsed) == 1


def test_a_line_that_is_half_written_is_read_once_whole(path, caplog):
    whole = lines(TURN, NOTICE)
    path.write_bytes(whole[:-20])
    reader = TranscriptStateReader(path)
    assert reader.read().notice is None

    with path.open("ab") as file:
        file.write(whole[-20:])

    assert reader.read().notice.text == DROP
    assert not caplog.records


def test_a_transcript_that_was_replaced_is_read_anew(path):
    path.write_bytes(lines(TURN, NOTICE))
    reader = TranscriptStateReader(path)
    reader.read()

    path.write_bytes(lines(TURN))

    assert reader.read().notice is None


@pytest.mark.parametrize(
    "bad",
    [b"{cut", b"null", b"\xff\xfe\x00", b"[" * 100_000, b'"' + b"x" * (jsonl.MAX_LINE + 5) + b'"'],
    ids=["cut", "null", "binary", "nested", "huge"],
)
def test_a_bad_line_is_skipped_with_one_log_line(path, caplog, monkeypatch, bad):
    monkeypatch.setattr(caplog.handler, "filters", [RepeatedFaultFilter()])
    path.write_bytes(lines(NOTICE) + bad + b"\n")
    reader = TranscriptStateReader(path)
    assert reader.read().notice.text == DROP

    with path.open("ab") as file:
        file.write(bad + b"\n" + lines({"type": "bridge-session", "bridgeSessionId": ""}))

    assert reader.read().notice.kind == "off"
    assert len(caplog.records) == 1


def test_a_byte_order_mark_and_crlf_do_no_harm(path):
    path.write_bytes(b"\xef\xbb\xbf" + lines(NOTICE, TURN).replace(b"\n", b"\r\n"))

    assert TranscriptStateReader(path).read().notice.text == DROP


@given(st.lists(st.integers(0, 70_000), max_size=12), st.booleans())
def test_backward_yields_every_line_with_its_offset(path, sizes, ends_with_newline):
    data = b"\n".join(b"x" * size for size in sizes) + b"\n" * ends_with_newline
    path.write_bytes(data)

    with path.open("rb") as file:
        found = list(jsonl.backward(file, path, len(data)))

    assert [line for _, line in reversed(found)] == data.splitlines(keepends=True)
    assert all(data.startswith(line, offset) for offset, line in found)


@pytest.mark.parametrize("error", [{}, {"isApiErrorMessage": True, "error": "rate_limit"}])
def test_a_reply_that_is_written_ahead_of_its_prompt_still_ends_the_turn(tmp_path, error):
    def turn(kind, second, text):
        at = f"2026-01-01T00:00:0{second}Z"
        return {"type": kind, "timestamp": at, "message": {"role": kind, "content": text}}

    records = [turn("assistant", 2, "Done.") | error, turn("user", 1, "hello")]
    (path := tmp_path / "t.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))

    digest = TranscriptStateReader(path).read()

    assert (digest.exchange.text, bool(digest.error)) == ("Done.", bool(error))


@pytest.mark.parametrize(("first", "stage"), [("message", Stage.OPEN), ("name", Stage.REPLIED)])
def test_only_a_slash_command_for_the_model_opens_a_turn(first, stage):
    echo = f"<command-{first}>ship</command-{first}><command-name>/ship</command-name>"
    records = TURN, {"type": "user", "message": {"content": echo}}

    assert transcript_state_of(map(Event, records), 1).exchange.stage is stage


def test_a_long_addition_gives_the_state_that_parsing_every_line_would(path):
    """Each recorded transcript arrives at once, with long tool results between its records."""
    result = {"type": "tool_result", "content": "a bridge over Remote Control\n" * 2000}
    long = {"type": "user", "message": {"content": [result]}}
    for name in captures.NAMES:
        records = captures.load(name)["transcript"]
        for cut in range(0, len(records) + 1, 3):
            path.write_bytes(lines(TURN))
            reader = TranscriptStateReader(path)
            before = reader.read()
            added = [*records[:cut], long, long, *records[cut:]]
            with path.open("ab") as transcript:
                transcript.write(lines(*added))

            whole = transcript_state_of(map(Event, added), path.stat().st_mtime, before)

            assert replace(reader.read(), mode_at=0) == replace(whole, mode_at=0), (name, cut)
