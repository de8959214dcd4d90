"""Drives along one path with the Intelligent Driver Model, once for each target speed."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.geometry import Box, box_distance, cos_sin, norm
from drivegen.datamodules.scene.idm import Driver, idm_acceleration
from drivegen.datamodules.scene.log import FUTURE_TICKS
from drivegen.datamodules.scene.map_building import ring_tables
from drivegen.datamodules.scene.polygons import Outline, polygon_box_distance, polygon_touches_box
from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.scene.vehicle import HALF_LENGTH_M, TICK_S, footprint
from drivegen.datamodules.tables import Row, Table, ranges
from drivegen.evaluators.pdms.closed.forecast import HOLD_TICKS, Forecast
from drivegen.evaluators.pdms.closed.path import Path, corridor, pose_at, project
from drivegen.evaluators.pdms.situation import HORIZON_TICKS

_NO_RINGS, _NO_VERTICES, _ = ring_tables(np.zeros(0, object))


class Obstacles(NamedTuple):
    """The objects and red lanes that may lead on one path."""

    objects: Table
    object_distances: np.ndarray  # [forecast step, object] along the path; -inf while it is outside the corridor
    red_rings: Table
    red_vertices: Table
    red_ring_ranges: np.ndarray  # [lane, 2]
    red_distances: np.ndarray


class Leader(NamedTuple):
    distance: float  # along the path
    speed: float
    rear_length: float


def propose(path: Path, ego: Row, expected: Forecast, driver: Driver, target_speeds: np.ndarray) -> np.ndarray:
    """Map-frame poses [speeds, 51, 3], from the point of the path nearest to the rear axle."""
    start = project(path.legs, path.points, ego.x, ego.y)
    swept = corridor(path, start, start + abs(target_speeds.max()) * FUTURE_TICKS * TICK_S)
    objects = expected.sightings[: len(expected.sightings) // 2]
    rings, vertices, _ = ring_tables([swept])
    distances = _distances_in_corridor(path, objects, Outline(rings, vertices))

    red = expected.red_lanes[shapely.intersects(expected.red_lanes, swept)]
    rings, vertices, counts = ring_tables(red) if len(red) else (_NO_RINGS, _NO_VERTICES, np.zeros(0, int))
    red_distances = [project(path.legs, path.points, x, y) for x, y in shapely.get_coordinates(shapely.centroid(red))]
    obstacles = Obstacles(objects, distances, rings, vertices, np.column_stack(ranges(counts)), np.array(red_distances))
    return _drive_along(path, obstacles, driver, target_speeds, start, ego.velocity_x)


@register_jitable
def _object_box(sighting: Row, tick: int) -> Box:
    cos, sin = cos_sin(sighting.heading)
    x, y = sighting.x + sighting.velocity_x * (tick * TICK_S), sighting.y + sighting.velocity_y * (tick * TICK_S)
    return Box(x, y, cos, sin, sighting.length * 0.5, sighting.width * 0.5)


@register_jitable
def distances_in_corridor(path: Path, objects: Table, swept: Outline) -> np.ndarray:
    distances = np.full((FUTURE_TICKS // HOLD_TICKS + 1, len(objects)), -math.inf)
    for index in range(len(objects)):
        # The object moves along its own length, so one longer box holds all its places.
        middle = _object_box(objects[index], FUTURE_TICKS // 2)
        travel = norm(objects[index].velocity_x, objects[index].velocity_y) * FUTURE_TICKS * TICK_S
        whole = Box(
            middle.x, middle.y, middle.cos, middle.sin, middle.half_length + travel / 2 + 0.01, middle.half_width + 0.01
        )
        if not polygon_touches_box(swept, whole):
            continue
        for step in range(len(distances)):
            box = _object_box(objects[index], step * HOLD_TICKS)
            if step and not travel:
                distances[step, index] = distances[0, index]
            elif polygon_touches_box(swept, box):
                distances[step, index] = distance_along(path.legs, path.points, box.x, box.y)
    return distances


@register_jitable
def drive_along(
    path: Path, obstacles: Obstacles, driver: Driver, target_speeds: np.ndarray, start: float, speed: float
) -> np.ndarray:
    count = len(target_speeds)
    poses = np.empty((count, FUTURE_TICKS + 1, 3))
    poses[:, 0, 0], poses[:, 0, 1], poses[:, 0, 2] = pose_at(path, start)
    distances, speeds = np.full(count, start), np.full(count, speed)
    # Until the first search, at the second tick, the devkit's leader is all zeros, so every proposal starts by braking.
    leaders = [Leader(0.0, 0.0, 0.0) for _ in range(count)]
    for tick in range(1, FUTURE_TICKS + 1):
        for index in range(count):
            if tick % HOLD_TICKS == 0:
                # While it drives its proposals together, the devkit lets each inherit from the next slower one.
                inherited = leaders[index - 1] if index and tick <= HORIZON_TICKS else Leader(0.0, 0.0, 0.0)
                leaders[index] = _leader(path, obstacles, poses[index, tick - 1], distances[index], tick, inherited)
            leader = leaders[index]
            gap = leader.distance - distances[index] - leader.rear_length
            acceleration = idm_acceleration(driver, speeds[index], target_speeds[index], gap, leader.speed)
            distances[index] += speeds[index] * TICK_S
            speeds[index] += acceleration * TICK_S
            poses[index, tick, 0], poses[index, tick, 1], poses[index, tick, 2] = pose_at(path, distances[index])
    return poses


@register_jitable
def _leader(
    path: Path, obstacles: Obstacles, pose: np.ndarray, distance: float, tick: int, inherited: Leader
) -> Leader:
    """The nearest obstacle further along the path, or else the path's end. What a case does not set is `inherited`."""
    cos, sin = cos_sin(pose[2])
    ego = footprint(pose[0], pose[1], cos, sin)
    nearest, speed = math.inf, inherited.speed
    for index in range(len(obstacles.objects)):
        if obstacles.object_distances[tick // HOLD_TICKS, index] > distance:
            sighting = obstacles.objects[index]
            box = _object_box(sighting, tick)
            gap = box_distance(ego, box)
            if gap < nearest:
                nearest, speed = gap, norm(sighting.velocity_x, sighting.velocity_y) * (box.cos * cos + box.sin * sin)
    for index in range(len(obstacles.red_distances)):
        if obstacles.red_distances[index] > distance:
            first, stop = obstacles.red_ring_ranges[index]
            gap = polygon_box_distance(Outline(obstacles.red_rings[first:stop], obstacles.red_vertices), ego)
            if gap < nearest:
                nearest, speed = gap, inherited.speed
    if nearest == math.inf:
        return Leader(path.points[-1].distance, speed, HALF_LENGTH_M)
    return Leader(distance + nearest, speed, inherited.rear_length)


_distances_in_corridor, _drive_along = allocating_kernel(distances_in_corridor), allocating_kernel(drive_along)
