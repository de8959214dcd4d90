"""A drive's `drive.json`: what is known of its rate, place, time, weather and camera."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from scipy.spatial.transform import Rotation

from drivegen.datamodules.errors import reading
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.sun import Place
from drivegen.datamodules.sources.footage import Weather

type Entries = dict[str, Any]

KEYS = ("rate_hz", "latitude", "longitude", "east", "start_time", "time_zone", "weather", "ground_z", "camera")
CAMERA_KEYS = ("fx", "fy", "cx", "cy", "translation", "rotation_wxyz", "distortion")
RATES_HZ = 0.1, 1000.0


class Settings(NamedTuple):
    rate_hz: float | None = None
    place: Place | None = None
    start_us: int | None = None  # from 1970 in UTC
    weather: Weather = Weather.UNKNOWN
    ground_z: float = 0.0
    camera: Camera | None = None


def read_settings(path: Path) -> Settings:
    with reading(path, "a drive's settings", "Correct it; docs/sources.md lists the keys."):
        entries = _entries(json.loads(path.read_bytes()), KEYS, "it")
        start, zone = _start_and_zone(entries)
        weather = str(entries.get("weather", "unknown"))
        if weather.upper() not in Weather.__members__:
            raise ValueError(f"weather is {weather!r}, and must be one of {', '.join(Weather.__members__).lower()}")
        if "east" in entries and "latitude" not in entries:
            raise ValueError("east needs latitude and longitude")
        return Settings(
            _number(entries, "rate_hz", *RATES_HZ) if "rate_hz" in entries else None,
            _place(entries, zone) if entries.keys() & {"latitude", "longitude"} else None,
            (start - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) if start else None,
            Weather[weather.upper()],
            _number(entries, "ground_z") if "ground_z" in entries else 0.0,
            _camera(_entries(entries["camera"], CAMERA_KEYS, "camera")) if "camera" in entries else None,
        )


def _entries(content: object, keys: Sequence[str], what: str) -> Entries:
    """Those that are not null. A key that we do not know is refused, since it is most likely misspelt."""
    if not isinstance(content, dict):
        raise ValueError(f"{what} is not a JSON object")
    if unknown := sorted(content.keys() - keys):
        raise ValueError(f"{what} has the key {unknown[0]!r}, which is none of {', '.join(keys)}")
    return {key: value for key, value in content.items() if value is not None}


def _number(entries: Entries, key: str, low: float = -math.inf, high: float = math.inf) -> float:
    value = entries[key]
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError(f"{key} is {value!r}, and must be a number")
    if not low <= value <= high:
        raise ValueError(f"{key} is {value}, and must be from {low:g} to {high:g}")
    return float(value)


def _numbers(entries: Entries, key: str, count: int) -> np.ndarray:
    if not isinstance(entries[key], list) or len(entries[key]) != count:
        raise ValueError(f"{key} must be a list of {count} numbers")
    return np.array([_number({key: value}, key) for value in entries[key]])


def _start_and_zone(entries: Entries) -> tuple[datetime | None, str | None]:
    zone = entries.get("time_zone")
    if zone is not None and str(zone) not in available_timezones():
        raise ValueError(f"time_zone is {zone!r}, and must be a name such as Europe/Berlin")
    if (text := entries.get("start_time")) is None:
        return None, zone
    problem = f"start_time is {text!r}, and must be a time with its zone, such as 2024-05-01T18:30:00-04:00"
    try:
        start = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    offset = start.utcoffset()
    if ":" not in text or (offset is None and zone is None):
        raise ValueError(problem)
    if offset is None:
        return start.replace(tzinfo=ZoneInfo(str(zone))), zone
    hours, rest = divmod(offset, timedelta(hours=1))
    # UTC says nothing of the local clock. The names of fixed offsets have the opposite sign.
    return start, zone or (f"Etc/GMT{-hours:+}" if hours and not rest and -12 <= hours <= 14 else None)


def _place(entries: Entries, zone: str | None) -> Place:
    east = _number(entries, "east", -math.tau, math.tau) if "east" in entries else None
    return Place(_number(entries, "latitude", -90, 90), _number(entries, "longitude", -180, 180), zone, east)


def _camera(entries: Entries) -> Camera:
    rotation = Rotation.from_quat(_numbers(entries, "rotation_wxyz", 4), scalar_first=True).as_matrix()
    if abs(rotation[2, 2]) > 0.9:
        raise ValueError("rotation_wxyz points the camera straight up or down; ahead is [0.5, -0.5, 0.5, -0.5]")
    return Camera(
        np.array(
            [_number(entries, "fx", 1), _number(entries, "fy", 1), _number(entries, "cx"), _number(entries, "cy")]
        ),
        rotation,
        _numbers(entries, "translation", 3),
        _numbers(entries, "distortion", 5) if "distortion" in entries else np.zeros(5),
    )
