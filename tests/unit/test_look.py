import itertools

import pytest

from support.desktop import main_hue
from tray import Session, Snapshot, Verdict
from tray.desktop import artwork, menu
from tray.model import Absent, Colour


def sessions(*verdicts):
    return tuple(Session(f"p{n}", f"id{n}", f"s{n}", Verdict(v)) for n, v in enumerate(verdicts))


def levels(entries):
    yield entries
    for entry in entries:
        yield from levels(entry.children)


@pytest.mark.parametrize("colour", Colour)
def test_every_size_keeps_its_colour_under_the_widest_badge(colour):
    pictures = artwork.pictures(colour, 88)

    assert [picture.width for picture in pictures] == [16, 22, 24, 32, 48, 64]
    assert {main_hue(picture) for picture in pictures} == {None if colour == "grey" else colour}


def test_each_colour_has_its_own_outline():
    outlines = [artwork.pictures(colour, 0)[-1].getchannel("A").tobytes() for colour in Colour]

    for one, other in itertools.combinations(outlines, 2):
        assert sum(abs(a - b) > 128 for a, b in zip(one, other, strict=True)) > 80


def test_every_count_has_its_own_badge():
    assert len({artwork.pictures(Colour.RED, n)[0].tobytes() for n in range(101)}) == 101


@pytest.mark.parametrize(
    ("snapshot", "colour", "badge"),
    [
        (Snapshot(), "grey", 0),
        (Snapshot(sessions("connected", "unknown")), "green", 1),
        (Snapshot(sessions("connected", "held_elsewhere", "needs_human")), "amber", 2),
        (Snapshot(sessions("connected"), lost=(Absent("id", "web"),)), "blue", 1),
        (Snapshot(sessions("connected"), blind_spots=("the scan failed",)), "grey", 0),
    ],
)
def test_the_icon_shows_the_worst_colour_and_counts_what_is_not_green(snapshot, colour, badge):
    assert menu.appearance_of(snapshot, 0)[:2] == (colour, badge)


@pytest.mark.parametrize("troubled", [0, 5, 50])
def test_fifty_sessions_fit_on_a_screen_with_the_troubled_in_sight(troubled):
    listed = sessions(*["needs_human"] * troubled, *["connected"] * (50 - troubled))

    entries = menu.appearance_of(Snapshot(listed), 0).menu

    assert max(sum(bool(entry.label) for entry in level) for level in levels(entries)) <= 28
    keys = {entry.key for level in levels(entries) for entry in level}
    assert all(f"local/{session.key}" in keys for session in listed)
    assert sum("waiting for you" in entry.label for entry in entries) == min(troubled, 14)
