"""The prompt and the answer. A waypoint is written as its distance and bearing from the one before: ` 04.2 +003;`.

Distances are in metres, and bearings in degrees to the left of the ego's x axis. In this form a smooth drive is a run
of nearly equal words, and a word that is slightly off bends the path slightly, where a wrong x or y would kink it.
"""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from drivegen.datamodules.scene.log import Command
from drivegen.datamodules.scene.planner import EgoHistory


class Quantity(NamedTuple):
    """A number as a word of fixed width: a whole count of `resolution`, from `least` to `most`."""

    form: str
    resolution: float
    least: int
    most: int

    def values(self) -> np.ndarray:
        return np.arange(self.least, self.most + 1) * self.resolution

    def words(self) -> list[str]:
        return [self.form.format(value) for value in self.values()]

    def rounded(self, values: np.ndarray) -> np.ndarray:
        # Adding 0 turns -0 into 0, which has one spelling.
        return np.clip(np.round(values / self.resolution), self.least, self.most) * self.resolution + 0.0

    def word(self, value: np.ndarray) -> str:
        return self.form.format(self.rounded(value))


DISTANCE = Quantity(" {:04.1f}", 0.1, 0, 299)
BEARING = Quantity(" {:+04.0f};", 1, -179, 180)
SPEED = Quantity(" {:04.1f}", 0.1, 0, 599)
ACCELERATION = Quantity(" {:+.1f}", 0.1, -99, 99)
WAYPOINT_WORDS = DISTANCE, BEARING

PROMPT = " Route:{route} Past:{past} Acceleration:{acceleration} Speed:{speed} Waypoints:"
ROUTES = [f" {command.name.lower()}" for command in Command]
UNKNOWN = ROUTES[Command.UNKNOWN]
_WAYPOINT = re.compile(r" (\d\d\.\d) ([+-]\d{3});")


def write_prompts(ego: EgoHistory[np.ndarray]) -> list[str]:
    return [_prompt(EgoHistory(*scene)) for scene in zip(*ego, strict=True)]


def _prompt(ego: EgoHistory[np.ndarray]) -> str:
    # Only the run of frames that reaches the present makes a path.
    known = ego.poses[np.logical_and.accumulate(ego.valid[::-1])[::-1], :2]
    return PROMPT.format(
        route=ROUTES[ego.command[-1].argmax()] if ego.valid[-1] else UNKNOWN,
        past=write_waypoints(known[None, 1:] - known[0])[0] if len(known) > 1 else UNKNOWN,
        acceleration="".join(map(ACCELERATION.word, ego.acceleration[-1])) if ego.valid[-1] else UNKNOWN,
        speed=SPEED.word(np.hypot(*ego.velocity[-1])) if ego.valid[-1] else UNKNOWN,
    )


def write_waypoints(paths: Float[np.ndarray, "paths waypoints 2"]) -> list[str]:
    """Each step is measured from where the text so far has led, so rounding errors do not add up."""
    reached, bearing = np.zeros(len(paths), complex), np.zeros(len(paths))
    steps = []
    for x, y in paths.astype(float).transpose(1, 2, 0):
        step = x + 1j * y - reached
        distance = DISTANCE.rounded(np.abs(step))
        bearing = np.where(distance > 0, (np.round(np.angle(step, deg=True)) + 179) % 360 - 179, bearing)
        reached += distance * np.exp(1j * np.radians(bearing))
        steps += [distance, bearing]
    form = (DISTANCE.form + BEARING.form) * paths.shape[1]
    return [form.format(*numbers) for numbers in np.transpose(steps).tolist()]


def read_waypoints(text: str) -> Float[np.ndarray, "waypoints 2"]:
    if not text or _WAYPOINT.sub("", text):
        raise ValueError(f"{text!r} is not a list of waypoints")
    distances, bearings = np.array(_WAYPOINT.findall(text), float).T
    reached = np.cumsum(distances * np.exp(1j * np.radians(bearings)))
    return np.column_stack([reached.real, reached.imag])
