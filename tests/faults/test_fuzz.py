"""The readers of foreign input end in a result or a named refusal, whatever they are given."""

import contextlib
import dataclasses
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import captures
from tray import claude, config
from tray.alerts import messages
from tray.base.text import printable
from tray.claude import flags, saved_flags, session_files
from tray.claude.screen import Screen
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.state import TranscriptStateReader
from tray.desktop import menu
from tray.hosts import answers
from tray.judge.describe import describe
from tray.model import json_format
from tray.setup import json_edit
from tray.terminal.tmux.client import Client, command, default_socket

TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
LEAF = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
JSON = st.recursive(
    LEAF,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
PIECES = [
    "─" * 40,
    "❯\xa0",
    "❯ 1. Yes",
    "\x1b[2m",
    "\x1b[38;5;",
    "\x1b]8;;x\x07",
    "\x1b",
    "✻ X…",
    "/rc failed",
    "\n",
    "!\xa0",
]
CALL = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "x"}}
RECORDS = [
    {"type": "assistant", "message": {"content": [CALL]}},
    {
        "type": "user",
        "cwd": "/",
        "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "x"}]},
    },
    {"type": "custom-title", "customTitle": "x", "forkedFrom": {"sessionId": "a"}},
    *captures.load("358-rc-connected")["transcript"],
]


def mutated(value):
    """The value, with parts of it replaced by any JSON."""
    if isinstance(value, dict):
        kept = st.fixed_dictionaries({key: mutated(inner) for key, inner in value.items()})
    else:
        kept = (
            st.tuples(*map(mutated, value)).map(list) if isinstance(value, list) else st.just(value)
        )
    return st.integers(0, 11).flatmap(lambda roll: JSON if roll == 11 else kept)


@given(
    st.sampled_from(captures.NAMES),
    st.lists(st.tuples(st.integers(0, 4000), st.sampled_from(PIECES) | TEXT), max_size=6),
    st.tuples(st.integers(0, 200), st.integers(0, 200)) | st.none(),
)
def test_screens(name, insertions, cursor):
    seen = captures.observation(name)
    capture = seen.screen.capture
    for place, piece in insertions:
        capture = capture._replace(text=capture.text[:place] + piece + capture.text[place:])
    capture = capture._replace(cursor_x=cursor[0], cursor_y=cursor[1]) if cursor else capture
    screen = Screen(capture)

    session, _ = describe(dataclasses.replace(seen, screen=screen))

    assert session.refusal or (screen.cursor_in_box and capture.cursor_x == 2)
    assert printable(session.detail or "") == (session.detail or "")


@given(mutated(captures.load("358-rc-connected")["session_file"]))
def test_session_files(world, data):
    with contextlib.suppress(ValueError):
        file = session_files.parse_session_file(data, world.home)
        seen = dataclasses.replace(captures.observation("358-rc-connected"), file=file)

        assert json.dumps(json_format.session_json(describe(seen)[0]))


@given(
    st.lists(
        st.one_of(*map(mutated, RECORDS)).map(json.dumps).map(str.encode) | st.binary(max_size=20),
        max_size=6,
    )
)
def test_transcripts(world, lines):
    path = world.root / "fuzzed.jsonl"
    path.write_bytes(b"\n".join([*lines, b'{"type":"user","message":{"content":"last"}}\n']))

    assert list(claude.iter_events(path))[-1].prompt == "last"
    assert claude.summarize(path).turns >= 1 and TranscriptStateReader(path).read().error is None
    assert printable(line := str(claude.post_mortem(path))) == line


@given(
    st.lists(st.binary(max_size=30).map(lambda b: b.replace(b"\n", b"ab") + b"\n"), max_size=30),
    st.integers(1, 64),
)
def test_reading_backward_finds_the_same_lines(world, monkeypatch, lines, block):
    monkeypatch.setattr(jsonl, "_FIRST_BLOCK", block)
    (path := world.root / "lines").write_bytes(b"".join(lines))
    with path.open("rb") as file:
        for needles in ((), (b"a", b"\0")):
            found = jsonl.backward(file, path, path.stat().st_size, needles=needles)
            wanted = [line for line in lines if not needles or any(n in line for n in needles)]

            assert [line for _, line in found] == wanted[::-1]


@given(
    st.lists(
        st.sampled_from([*flags.KEPT_FLAGS, *flags.SELECTOR_FLAGS, "--", "{}", "a", "--new=1"])
        | TEXT,
        max_size=8,
    )
)
def test_flags(arguments):
    words, _ = saved_flags.flags_to_repeat(flags.parse_invocation("claude", arguments))

    again = flags.parse_invocation("claude", words)
    assert all(isinstance(flag, flags.Flag) for flag in flags.parse(words))
    assert not again.has(*flags.SELECTOR_FLAGS) and saved_flags.flags_to_repeat(again) == (
        words,
        (),
    )
    shown = saved_flags.redact_flags(words)
    assert not saved_flags.redacted_flag_names(saved_flags.without_private_values(shown))


def a_status():
    row = json_format.session_json(describe(captures.observation("358-rc-connected"))[0])
    lost = {"id": "a", "name": "b", "flags": ["--verbose"], "last_seen": "2026-01-01T00:00:00Z"}
    status = {"format": 1, "sessions": [row], "lost": [lost], "warnings": ["w"]}
    return json.loads(json.dumps(status | {"at": "2026-01-01T00:00:00Z"}))


@given(st.binary(max_size=8), mutated(a_status()))
def test_the_host_stream(noise, sent):
    try:
        document = answers.parse_document(noise + json.dumps(sent).encode(), "box")
        snapshot = document and answers.parse_snapshot(document, "box")
    except answers.UnusableAnswer:
        return
    if snapshot:
        text = (
            str(menu.build_appearance(snapshot, 0).title) + messages.overview_message(snapshot).body
        )
        assert printable(text) == text and json.dumps(json_format.snapshot_json(snapshot))
        assert all(s.host == "box" and not s.key.startswith("-") for s in snapshot.sessions)


@given(st.dictionaries(st.text(max_size=4), JSON, max_size=3), st.sampled_from([None, 2, "\t"]))
def test_editing_json_text_is_undone_exactly(settings, indent):
    text = json.dumps(settings, indent=indent)

    edited = json_edit.with_member_added(text, [], [1], "a new key")

    assert (
        json.loads(edited)["a new key"] == [1]
        and json_edit.with_member_removed(edited, ["a new key"]) == text
    )


def test_every_character_reaches_tmux_as_it_is(world):
    world.shell()
    text = "".join(map(chr, range(1, 0x180))) + "~$HOME\udcff😀"

    client, socket = Client(), default_socket()

    client.script(socket, command("set-buffer", "--", text))

    assert client.call(socket, "save-buffer", "-") == text


def test_past_a_limit_comes_a_clear_refusal(world, caplog):
    deep, path = "[" * 100_000 + "]" * 100_000, world.root / "big"

    path.write_text(" " * (session_files.MAX_SIZE + 1))
    with pytest.raises(OSError, match="limit of 1024 KB"):
        session_files.load(path, world.home)
    with pytest.raises(config.ConfigError, match="limit of 1024 KB"):
        config.load(path)
    path.write_text(deep)
    with pytest.raises(ValueError, match="nested too deeply"):
        session_files.load(path, world.home)
    with pytest.raises(ValueError, match="nested too deeply"):
        config.parse(f"a = {deep}")
    assert answers.parse_document(f'{{"format": 1, "a": {deep}}}'.encode(), "box") is None
    lines = io.BytesIO(b"x" * (jsonl.MAX_LINE + 1) + b"\n{}\n")
    assert list(jsonl.forward(lines, "t")) == [b"{}\n"] and "over 8 MB" in caplog.text
