"""NAVSIM's scene filters: which frames of which logs are scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import yaml

from drivegen.datamodules.errors import reading
from drivegen.datamodules.scene.log import FUTURE_FRAMES, HISTORY_FRAMES

_NULLS = ("", "~", "null", "none")
_LEAST = {"num_history_frames": 1, "num_future_frames": 0, "frame_interval": 1, "max_scenes": 1}


@dataclass(frozen=True)
class SceneFilter:
    """The devkit's fields and defaults. Without a `frame_interval`, scenes do not overlap."""

    num_history_frames: int = HISTORY_FRAMES
    num_future_frames: int = FUTURE_FRAMES
    frame_interval: int | None = None
    has_route: bool = True
    max_scenes: int | None = None
    log_names: frozenset[str] | None = None
    tokens: frozenset[str] | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, "a NAVSIM scene filter", "Give a file like the devkit's navtest.yaml."):
            # The base loader keeps every value as text; any other turns the token 7186e23637965344 into a number.
            settings = yaml.load(path.read_bytes(), yaml.CBaseLoader)
            if not isinstance(settings, dict):
                raise ValueError("it is not a list of settings")
            parsed = {name: _parse(name, value) for name, value in settings.items() if not name.startswith("_")}
            return cls(**{name: value for name, value in parsed.items() if value is not None})

    def select(self, tokens: Sequence[str], has_route: Sequence[bool]) -> Iterator[int]:
        """The frames of one log that are scenes."""
        interval = self.frame_interval or self.num_history_frames + self.num_future_frames
        for frame in range(self.num_history_frames - 1, len(tokens) - self.num_future_frames, interval):
            if (has_route[frame] or not self.has_route) and (self.tokens is None or tokens[frame] in self.tokens):
                yield frame


def _parse(name: str, value: Any) -> Any:
    if name not in (known := [field.name for field in fields(SceneFilter)]):
        raise ValueError(f"{name!r} is not one of {', '.join(known)}")
    if isinstance(value, str) and value.lower() in _NULLS:
        return None
    if name in _LEAST:
        if not str(value).isdigit() or int(value) < _LEAST[name]:
            raise ValueError(f"{name} is {value!r}, not a whole number from {_LEAST[name]}")
        return int(value)
    if name == "has_route":
        if str(value).lower() not in yaml.SafeLoader.bool_values:
            raise ValueError(f"has_route is {value!r}, not true or false")
        return yaml.SafeLoader.bool_values[value.lower()]
    if not isinstance(value, list):
        raise ValueError(f"{name} is not a list")
    return frozenset(value)
