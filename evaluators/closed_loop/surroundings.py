"""A scene's privileged state as a short row of numbers, in the car's frame, for small learned planners.

A row is: speed, acceleration, the speed limit and the distance to a red light; x and y of each mark along the route;
and of each near object, x and y, its heading's cosine and sine, its velocity, length and width.
"""

import math

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.geometry import cos_sin, from_local, norm, to_local
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.closed_loop.road_terms import speed_limit_at
from drivegen.evaluators.closed_loop.stage import Paths
from drivegen.evaluators.closed_loop.state import Fleet, is_red, present_rows
from drivegen.evaluators.pdms.closed.path import Path, pose_at
from drivegen.evaluators.pdms.situation import Situation, World, views_at

MARKS, MARK_STEP_M = 13, 5.0
OBJECTS, OBJECT_WIDTH = 6, 8
# Objects count as near by their distance from a point this far ahead.
FOCUS_M = 12.0
SIGHT_M = MARKS * MARK_STEP_M
FIRST_MARK, FIRST_OBJECT = 4, 4 + 2 * MARKS


def surroundings_of(world: World, fleet: Fleet, paths: Paths, tick: int) -> np.ndarray:
    out = np.zeros((len(fleet.runs), FIRST_OBJECT + OBJECTS * OBJECT_WIDTH), np.float32)
    _fill(world, fleet, paths, tick, out)
    return out


@register_jitable
def path_of(paths: Paths, index: int) -> Path:
    rows = slice(paths.firsts[index], paths.firsts[index] + paths.legs[index].stop_point)
    return Path(paths.legs[index : index + 1], paths.points[rows], paths.headings[rows])


@kernel
def _fill(world: World, fleet: Fleet, paths: Paths, tick: int, out: np.ndarray) -> None:
    for index, run in enumerate(fleet.runs):
        situation, row = Situation(fleet.cars[index], *views_at(world, world.places[run.number])), out[index]
        car, path, to_red = situation.scene, path_of(paths, index), SIGHT_M
        for light in fleet.lights[run.first_light : run.stop_light]:
            if is_red(light, tick) and light.distance > car.start_distance:
                to_red = min(to_red, light.distance - car.start_distance)
        limit = speed_limit_at(situation.road, car.x, car.y)
        row[0], row[1], row[2], row[3] = car.velocity_x, car.acceleration_x, 0.0 if limit == math.inf else limit, to_red
        for mark in range(MARKS):
            x, y, _ = pose_at(path, car.start_distance + mark * MARK_STEP_M)
            row[FIRST_MARK + 2 * mark], row[FIRST_MARK + 2 * mark + 1] = to_local(car, x, y)
        _fill_objects(car, fleet.now[present_rows(run)], row[FIRST_OBJECT:])


@register_jitable
def _fill_objects(car: Row, present: Table, out: np.ndarray) -> None:
    focus_x, focus_y = from_local(car, FOCUS_M, 0.0)
    last = -1.0
    for place in range(OBJECTS):
        nearest, least = -1, SIGHT_M
        for index, other in enumerate(present):
            distance = norm(other.x - focus_x, other.y - focus_y)
            if last < distance < least:
                nearest, least = index, distance
        if nearest < 0:
            return
        other, row, last = present[nearest], out[place * OBJECT_WIDTH :], least
        cos, sin = cos_sin(other.heading)
        row[0], row[1] = to_local(car, other.x, other.y)
        row[2], row[3] = to_local(car, car.x + cos, car.y + sin)
        row[4], row[5] = to_local(car, car.x + other.velocity_x, car.y + other.velocity_y)
        row[6], row[7] = other.length, other.width
