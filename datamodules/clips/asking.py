"""The conditions that video is generated under: the logged ones, with some changed or hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from drivegen.datamodules.clips.cutting import clock_fields
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.geometry import wrap_angle
from drivegen.datamodules.scene.sun import Place, sun_positions
from drivegen.datamodules.sources.footage import check_sky

CONDITIONS = "boxes", "map", "ego", "time", "weather"
_NO_SUN = dict.fromkeys(["sun_azimuth", "sun_elevation", "sun_bearing"])


@dataclass(frozen=True)
class Asked:
    """conf/conditions/logged.yaml explains the settings."""

    drop: Sequence[str] = ()
    weather: str | None = None
    hour: float | None = None
    sun_elevation_deg: float | None = None
    sun_azimuth_deg: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.drop, list | tuple) or not all(name in CONDITIONS for name in self.drop):
            raise InputError(f"conditions.drop is {self.drop!r}. Give a list of any of {', '.join(CONDITIONS)}.")
        check_sky("conditions", self)
        for name, is_set in ("weather", self.weather is not None), ("time", self.places_sun or self.hour is not None):
            if is_set and name in self.drop:
                raise InputError(f"conditions both set and drop the {name}. Leave out one of the two.")

    @property
    def places_sun(self) -> bool:
        return self.sun_elevation_deg is not None or self.sun_azimuth_deg is not None

    def applied_to(self, about: dict[str, Any]) -> dict[str, Any]:
        """A sample's json, as it is for video that is generated under these conditions."""
        about = about | {"origin": "generated", "dropped": list(self.drop)}
        if "weather" in self.drop or self.weather:
            about["weather"] = (self.weather or "unknown").lower()
        if "time" in self.drop:
            return about | _NO_SUN | clock_fields(None)
        return about | self._time(about) if self.places_sun or self.hour is not None else about

    def _time(self, about: dict[str, Any]) -> dict[str, Any]:
        azimuth, elevation, clock = about["sun_azimuth"], about["sun_elevation"], None
        if self.hour is not None:
            azimuth = elevation = None
            if about["local_time"] and about.get("latitude") is not None:
                day = datetime.fromisoformat(about["local_time"]).replace(hour=0, minute=0, second=0)
                clock, place = day + timedelta(hours=self.hour), Place(about["latitude"], about["longitude"])
                azimuth, elevation = sun_positions(place, np.array([clock.timestamp()]))[0]
        azimuth = azimuth if self.sun_azimuth_deg is None else np.radians(self.sun_azimuth_deg).item()
        elevation = elevation if self.sun_elevation_deg is None else np.radians(self.sun_elevation_deg).item()
        if elevation is None:
            raise InputError(
                f"The log of scene {about['token']} does not tell its date and place, so the sun cannot be found. "
                "Give conditions.sun_elevation_deg."
            )
        bearing = None
        if about["sun_bearing"] is not None and azimuth is not None:
            bearing = wrap_angle(about["sun_bearing"] + about["sun_azimuth"] - azimuth)
        elif self.sun_azimuth_deg is not None:
            raise InputError(
                f"The log of scene {about['token']} does not tell which way the car faces. "
                "Leave out conditions.sun_azimuth_deg."
            )
        sun = {"sun_azimuth": azimuth, "sun_elevation": elevation, "sun_bearing": bearing}
        return sun | clock_fields(clock) | {"local_hour": self.hour}
