"""A log at its sensors' own rate: what clips are cut from."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.sun import Place, Sun, sun_positions
from drivegen.datamodules.sources.stitching import STITCHES, stitch
from drivegen.datamodules.tables import Table, row_type

FRONT = "front"
# From left to right, as NAVSIM's eight cameras stand but for the rear one.
CAMERAS = ("rear_left", "left", "front_left", FRONT, "front_right", "right", "rear_right")

# In the ego frame of its own frame, by its centre. `kind` is a Kind, and `track` a number that holds through a log.
BOX = row_type(x="f8", y="f8", z="f8", length="f8", width="f8", height="f8", heading="f8", track="i4", kind="u1")


class Weather(IntEnum):
    UNKNOWN = 0
    CLEAR = 1
    RAIN = 2


class Lamp(IntEnum):
    """What a traffic light shows."""

    NONE = 0
    RED = 1
    GREEN = 2


def check_sky(group: str, settings: Any) -> None:
    """The weather, hour and sun that a config asks for. Any may be null."""
    if settings.weather is not None and str(settings.weather).lower() not in ("clear", "rain"):
        raise InputError(f"{group}.weather is {settings.weather!r}. Give clear, rain or null.")
    for name, least, most in ("hour", 0, 24), ("sun_elevation_deg", -90, 90), ("sun_azimuth_deg", 0, 360):
        if (value := getattr(settings, name)) is not None:
            check_number(f"{group}.{name}", value, least, most)


class Image(NamedTuple):
    pixels: np.ndarray  # [height, width, 3], RGB
    camera: Camera | None  # of these very pixels; None if it is not calibrated
    classes: np.ndarray | None = None  # [height, width], where the picture is rendered


@dataclass(kw_only=True)
class Footage:
    """A source subclasses this and overrides what it has. Whatever it lacks is None, never a guess."""

    times_us: np.ndarray  # [frames], rising
    poses: np.ndarray | None  # [frames, 3] in the map's frame
    scene_frames: np.ndarray  # for each of the log's scenes, its frame here
    is_utc: bool = False  # whether the times count from 1970 in UTC
    place: Place | None = None
    weather: Weather = Weather.UNKNOWN
    ground_z: float = 0.0  # the road's height in the ego frame
    origin: str = "real"  # or "rendered"
    sun: Sun | None = None  # if it is given, and not found from the place and the time
    missing: list[str] = field(default_factory=list)  # files that `image` found absent, for the dataset's notes

    def check(self, cameras: set[str], lidar: bool) -> None:
        """Refuse, quickly, a log whose scenes lack files of these sensors."""

    def suns(self) -> list[Sun | None]:
        """The sun of each scene."""
        if self.sun is None and self.place and self.is_utc:
            return list(sun_positions(self.place, self.times_us[self.scene_frames] / 1e6))
        return [self.sun] * len(self.scene_frames)

    def view(self, frame: int, width: int, height: int, field_of_view_deg: int) -> np.ndarray | None:
        """The stitched cameras, if the log has them all."""
        crops, pictures = STITCHES[field_of_view_deg], []
        for camera in crops:
            if (image := self.image(camera, frame)) is None:
                return None
            pictures.append(image.pixels)
        return stitch(pictures, list(crops.values()), width, height)

    def image(self, camera: str, frame: int, least: tuple[int, int] | None = None) -> Image | None:
        """One of CAMERAS. It may be scaled down for speed, to no less than `least` (width, height).

        None if the log has no such picture. One that should be there but is missing or broken raises an InputError.
        """
        return None

    def boxes(self, frame: int) -> Table | None:
        """BOX rows; None if the frame is not annotated."""
        return None

    def lamps(self, frame: int) -> Table:
        """The lit traffic lights that face the car, as BOX rows whose `kind` is a Lamp. Few logs place them."""
        return np.zeros(0, BOX)

    def lidar(self, frame: int) -> np.ndarray | None:
        """Points [n, 3] in the ego frame."""
        return None
