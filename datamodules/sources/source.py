"""What `prepare` needs of a source."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from drivegen.datamodules.scene.log import Log
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.sources.footage import Footage


class Recording(NamedTuple):
    """One log as a source reads it, with a token for each of its scenes."""

    drive: str
    map_name: str | None
    log: Log
    tokens: list[str]
    footage: Footage | None = None  # reads no sensor file until it is asked
    damaged: Sequence[str] = ()  # frames whose boxes were left out, each with its fault


class Source:
    """A reader of one outside format. Workers get it by pickle, so it holds settings and no data."""

    has_sensor_files = True

    def log_names(self) -> list[str]:
        """Every log to read, in order. This is the place to refuse missing files, before the long work."""
        raise NotImplementedError

    def files_of(self, log_name: str) -> Sequence[Path]:
        """The files that a log is read from, the main one first. If they change, a resumed run reads it again."""
        return ()

    def read_log(self, log_name: str) -> Recording | None:
        """None if the log has no scene."""
        raise NotImplementedError

    def read_map(self, map_name: str) -> RoadMap:
        raise NotImplementedError

    def filmed(self, recording: Recording, road: RoadMap | None) -> Footage:
        """The footage to cut clips from. A source that renders it needs the map."""
        assert recording.footage is not None
        return recording.footage

    def check_scenes(self, tokens: Sequence[str]) -> list[str]:
        """Refuse the scenes found if they are not what the user asked for, or return notes to keep with them."""
        return []
