"""What PDM-Closed expects of traffic: the nearest objects keep their speed and heading, and red lights stay red."""

from typing import NamedTuple

import numpy as np
import shapely
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.geometry import Box, boxes_touch, norm
from drivegen.datamodules.scene.log import FRAME_S, FUTURE_FRAMES, SIGHTING, Kind, Scene
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.tables import Table
from drivegen.evaluators.pdms.areas import MAP_RADIUS_M
from drivegen.evaluators.pdms.closed.graph import LaneGraph
from drivegen.evaluators.pdms.closed.route import box_polygon
from drivegen.evaluators.pdms.traffic import LAST_AGENT_KIND, box_of

# The forecast moves every other tick.
HOLD_TICKS = 2
FORECAST_S = FUTURE_FRAMES * FRAME_S
_MOST = {Kind.VEHICLE: 50, Kind.PEDESTRIAN: 25, Kind.BICYCLE: 10, Kind.EGO: 0}
# How many of each kind of agent are kept, and then of all static objects together.
MOST_KEPT = (*(_MOST[Kind(kind)] for kind in range(LAST_AGENT_KIND + 1)), 50)


class Forecast(NamedTuple):
    sightings: Table  # every object now, then every object at the horizon; velocities point along the heading
    red_lanes: np.ndarray  # polygons


def forecast(scene: Scene, graph: LaneGraph, red_lanes: list[int], ego: Box) -> Forecast:
    """Objects that touch the car already, and red lanes that hold it, are left out."""
    sightings = np.zeros(2 * len(scene.sightings), SIGHTING)
    count = _extrapolate(scene.sightings, ego, sightings)
    polygons = np.array([graph.polygon(lane) for lane in red_lanes], object)
    return Forecast(
        sightings[: 2 * count], polygons[~shapely.contains(polygons, box_polygon(ego))] if red_lanes else polygons
    )


@register_jitable
def extrapolate(now: Table, ego: Box, out: Table) -> int:
    """Fills a Forecast's sightings, and returns how many objects it has."""
    distances = np.array([norm(sighting.x - ego.x, sighting.y - ego.y) for sighting in now])
    seen, count = np.zeros(len(MOST_KEPT), np.int64), 0
    for row in np.argsort(distances, kind="mergesort"):
        sighting, group = now[row], min(now[row].kind, len(MOST_KEPT) - 1)
        seen[group] += 1
        box = box_of(sighting)
        if distances[row] <= MAP_RADIUS_M and seen[group] <= MOST_KEPT[group] and not boxes_touch(ego, box):
            out[count] = sighting
            speed = norm(sighting.velocity_x, sighting.velocity_y) if sighting.kind <= LAST_AGENT_KIND else 0.0
            if sighting.velocity_x * box.cos + sighting.velocity_y * box.sin <= 0:
                speed = -speed
            out[count].velocity_x, out[count].velocity_y = speed * box.cos, speed * box.sin
            count += 1
    for row in range(count):
        out[count + row] = out[row]
        later = out[count + row]
        later.x, later.y = later.x + later.velocity_x * FORECAST_S, later.y + later.velocity_y * FORECAST_S
        later.frame, later.next, out[row].next = later.frame + FUTURE_FRAMES, NO_ROW, count + row
    return count


_extrapolate = allocating_kernel(extrapolate)
