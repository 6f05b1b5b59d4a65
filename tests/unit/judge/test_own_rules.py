"""What someone who writes rules needs, by its public names."""

import json

import pytest

import tray
from support import captures

DROPPED = "358-rc-dropped-403-autostart-settled"


def test_there_is_evidence_for_a_verdict_that_another_outranks():
    seen = captures.observation(DROPPED, status="waiting")

    assert tray.classify(seen).verdict == "needs_human"
    assert "Remote Control disconnected" in tray.evidence_for(seen, tray.Verdict.RECONNECTABLE)
    assert [tray.evidence_for(seen, other) for other in ("connected", "unknown")] == [None, None]
    with pytest.raises(ValueError, match="conected"):
        tray.evidence_for(seen, "conected")


def test_the_evidence_for_the_verdict_that_wins_is_that_of_the_judgement():
    for seen in map(captures.observation, captures.NAMES):
        verdict, *_, evidence = tray.classify(seen)
        assert tray.evidence_for(seen, verdict) == evidence


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_capture_is_read_as_any_editor_saves_it(world, encoding):
    original, path = captures.FOLDER / f"{DROPPED}.json", world.root / "capture.json"
    path.write_text(original.read_text(), encoding, newline="\r\n")

    assert tray.load_capture(path) == tray.load_capture(str(original))
    assert tray.load_capture(path).cwd == captures.load(DROPPED)["session_file"]["cwd"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "not valid JSON: line 1"),
        ("[]", "no JSON object"),
        ("[" * 10**5, "recursion"),
        ('{"format": 1}', "it has no screen"),
        ({"screen": ["a", 5]}, "item 2 of its screen"),
        ({"captured_at": "noon"}, "its captured_at has the wrong type"),
        ({"process": "asleep"}, "not one of foreground"),
        ({"pane": {"pane_width": 80}}, "it has no cursor_x"),
        ({"session_file": {"pid": 1}}, "in its session_file, it has no valid sessionId"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_capture_is_refused_with_its_name_and_the_cause(world, content, cause):
    path = world.root / "capture.json"
    if content is not None:
        is_text = isinstance(content, str)
        path.write_text(content if is_text else json.dumps(captures.load(DROPPED) | content))

    with pytest.raises(tray.TrayError, match=f"capture.json.*{cause}"):
        tray.load_capture(path)
