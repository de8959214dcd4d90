"""The light of one sun and weather. Colours are linear RGB."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.sun import Sun
from drivegen.datamodules.sources.footage import Weather

type Color = tuple[float, float, float]

# Each colour at these elevations of the sun, in degrees: night, twilight, sunset, evening, day.
ELEVATIONS = (-14, -5, 1, 10, 35)
ZENITH = ((0.002, 0.003, 0.009), (0.012, 0.02, 0.07), (0.07, 0.11, 0.28), (0.12, 0.25, 0.58), (0.13, 0.32, 0.78))
HORIZON = ((0.008, 0.009, 0.018), (0.10, 0.065, 0.09), (0.62, 0.33, 0.20), (0.70, 0.62, 0.55), (0.62, 0.74, 0.88))
AMBIENT = ((0.016, 0.018, 0.03), (0.06, 0.06, 0.10), (0.22, 0.20, 0.25), (0.36, 0.37, 0.45), (0.42, 0.47, 0.58))
SUNLIGHT = ((0, 0, 0), (0, 0, 0), (0.60, 0.24, 0.08), (1.00, 0.72, 0.45), (1.00, 0.95, 0.85))
CLOUD = np.array([0.58, 0.61, 0.66])
CLEAR_SIGHT_M, RAIN_SIGHT_M = 600.0, 80.0
# Lamps fade in as the sun sinks from the second elevation to the first.
LAMP_ELEVATIONS = (-4, 4)


class Sky(NamedTuple):
    sun: tuple[float, float, float]  # a unit vector towards it
    sunlight: Color
    ambient: Color
    zenith: Color
    horizon: Color
    sight_m: float  # where haze has taken half of a colour
    wetness: float
    lamps: float  # how far they are on


def sky_of(sun: Sun, sun_heading: float, weather: Weather) -> Sky:
    """In a frame where the sun stands at `sun_heading`."""
    level = math.cos(sun.elevation)
    towards = level * math.cos(sun_heading), level * math.sin(sun_heading), math.sin(sun.elevation)
    return _lit_from(sun.elevation, weather)._replace(sun=towards)


@lru_cache(1)
def _lit_from(elevation: float, weather: Weather) -> Sky:
    degrees, is_raining = np.degrees(elevation), weather == Weather.RAIN

    def now(colors: tuple[Color, ...], brightness_in_rain: float) -> Color:
        color = np.array([np.interp(degrees, ELEVATIONS, channel) for channel in zip(*colors, strict=True)])
        red, green, blue = (color.mean() * brightness_in_rain * CLOUD if is_raining else color).tolist()
        return red, green, blue

    return Sky(
        (0.0, 0.0, 1.0),
        now(SUNLIGHT, 0.0),
        now(AMBIENT, 1.7),
        now(ZENITH, 1.0),
        now(HORIZON, 0.85),
        RAIN_SIGHT_M if is_raining else CLEAR_SIGHT_M,
        float(is_raining),
        float(np.interp(degrees, LAMP_ELEVATIONS, (1, 0))),
    )
