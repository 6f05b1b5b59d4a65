"""What the sessions of a Claude home have in common: its keys, its login, and the network."""

from collections.abc import Iterable
from pathlib import Path

from tray.base import files
from tray.base.network import Network
from tray.claude import keybindings
from tray.claude.home import credentials_written_at
from tray.claude.keybindings import Keys
from tray.model import Observation, Surroundings
from tray.store.notes import Notes

_FAILURE_SECONDS = 2  # a login that fails can write the credentials too


class SurroundingsReader:
    def __init__(self, notes: Notes) -> None:
        self.is_offline, self.long_turn = False, 0.0
        self._notes, self._network = notes, Network()
        self._keys: dict[Path, tuple[files.Stamp | None, Keys]] = {}
        self._of_this_look: dict[Path, Surroundings] = {}

    def begin_look(self) -> None:
        self.is_offline, self._of_this_look = self._network.is_down(), {}

    def of(self, home: Path) -> Surroundings:
        if home not in self._of_this_look:
            written_at = credentials_written_at(home) - _FAILURE_SECONDS
            signed_in_at = max(self._last_login(home), written_at)
            found = Surroundings(self._keys_of(home), signed_in_at, self.is_offline, self.long_turn)
            self._of_this_look[home] = found
        return self._of_this_look[home]

    def note_login(self, home: Path, at: float) -> None:
        self._notes.put(f"login:{home}", at)

    def learn(self, observations: Iterable[Observation]) -> bool:
        """Note each login in a session. False if there was one, which the others are yet to see."""
        is_known = True
        for seen in (one for one in observations if one.transcript.signed_in_at):
            if seen.transcript.signed_in_at > self._last_login(seen.home):
                self.note_login(seen.home, seen.transcript.signed_in_at)
                is_known = False
        return is_known

    def _last_login(self, home: Path) -> float:
        return float(self._notes.get(f"login:{home}") or 0)

    def _keys_of(self, home: Path) -> Keys:
        stamp = files.stamp(keybindings.keybindings_path(home))
        if home not in self._keys or self._keys[home][0] != stamp:
            self._keys[home] = stamp, keybindings.keys_of(home)
        return self._keys[home][1]
