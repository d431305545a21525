"""A subscriber's place in the log, in a file that survives a crash."""

import os
from pathlib import Path
from typing import NamedTuple

import orjson

from rulefeed.engine.errors import SettingsError


class Place(NamedTuple):
    state: str  # the state's random id
    seq: int  # Everything up to here has been delivered, but for `unsent`.
    unsent: str | None = None  # the body of a webhook that the receiver has yet to accept


class Cursor:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.place: Place | None = None
        if self.path.exists() and (stored := self.path.read_bytes()):
            self.place = _parsed(stored)
            if self.place is None:
                raise SettingsError(f"{path} is not a cursor. Give `cursor` another file.")
        elif not self.path.parent.is_dir():
            raise SettingsError(f"There is no folder {self.path.parent} for `cursor`.")

    def move(self, place: Place) -> None:
        """After a crash the file has either the old place or the new one. The old one costs a repeat, and no loss."""
        draft = self.path.with_name(f"{self.path.name}.new")
        with draft.open("wb") as file:
            file.write(orjson.dumps(place._asdict(), option=orjson.OPT_APPEND_NEWLINE))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        self.place = place


def _parsed(stored: bytes) -> Place | None:
    try:
        place = Place(**orjson.loads(stored))
    except (ValueError, TypeError):
        return None
    return place if all(map(isinstance, place, (str, int, str | None))) and place.seq >= 0 else None
