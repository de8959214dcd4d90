"""Where the sun stands, and what the clocks say."""

from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np


class Place(NamedTuple):
    latitude: float
    longitude: float
    time_zone: str | None = None  # an IANA name; without one, local time is mean solar time
    east: float | None = 0.0  # the heading of east in the map's frame, if known


class Sun(NamedTuple):
    azimuth: float  # clockwise from north
    elevation: float  # geometric: without refraction

    def heading(self, east: float) -> float:
        """The direction towards the sun in a frame where east has this heading."""
        return east + np.pi / 2 - self.azimuth


def sun_positions(place: Place, unix_times_s: np.ndarray) -> list[Sun]:
    # These take over a second to import.
    import pandas as pd
    from pvlib.solarposition import spa_python

    found = spa_python(pd.to_datetime(unix_times_s, unit="s", utc=True), place.latitude, place.longitude)
    return [Sun(*angles) for angles in np.radians(found[["azimuth", "elevation"]].to_numpy()).tolist()]


def local_time(place: Place, unix_time_s: float) -> datetime:
    zone = ZoneInfo(place.time_zone) if place.time_zone else timezone(timedelta(minutes=round(place.longitude * 4)))
    return datetime.fromtimestamp(unix_time_s, UTC).astimezone(zone)
