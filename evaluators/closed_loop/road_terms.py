"""What a drive did on the map, tick by tick: its progress, its direction, its speed, and whether it left the road."""

import math

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.geometry import Box, corner, cos_sin, nearest_on_segment, norm
from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.scene.road_grid import covers, is_well_on_road, locate
from drivegen.datamodules.scene.road_map import NO_ROW, RoadMap
from drivegen.datamodules.scene.vehicle import footprint
from drivegen.datamodules.tables import Table, joined, row_type
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.areas import FIRST_LANE_KIND, is_drivable
from drivegen.evaluators.pdms.driving_direction import route_lane_at
from drivegen.evaluators.pdms.situation import Situation, World, views_at

OFF_ROAD_TOLERANCE_M, PROBES = 0.3, 16
# Metres gained along the route so far, and along the lane in this tick; metres a second over the limit.
ON_ROAD = row_type(progress="f8", lane_move="f8", overspeed="f8", is_off_road="?")


def road_terms(stage: Stage, trace: Table) -> Table:
    out = np.zeros(trace.shape, ON_ROAD)
    _fill(stage.world, stage.runs, joined([stage.cars], stage.cars.dtype), trace, out)
    return out


@register_jitable
def speed_limit_at(road: RoadMap, x: float, y: float) -> float:
    """The highest of the lanes there; infinite if there is none, or one's is unknown."""
    spot, limit = locate(road, x, y), 0.0
    for patch in road.patches[spot.first_patch : spot.stop_patch]:
        if patch.kind >= FIRST_LANE_KIND and covers(road, patch, spot):
            own = road.areas[patch.area].speed_limit
            limit = max(limit, own if own > 0 else math.inf)
    return limit if limit else math.inf


@kernel
def _fill(world: World, runs: Table, cars: Table, trace: Table, out: Table) -> None:
    for index, run in enumerate(runs):
        car = cars[index]
        situation = Situation(car, *views_at(world, world.places[run.number]))
        before, lane, progress = footprint(car.x, car.y, car.cos, car.sin), NO_ROW, 0.0
        for tick in range(run.ticks + 1):
            now, terms = trace[index, tick], out[index, tick]
            car.x, car.y = now.x, now.y
            car.cos, car.sin = cos_sin(now.heading)
            box, lane_before = footprint(car.x, car.y, car.cos, car.sin), lane
            lane, gained = route_lane_at(situation, box.x, box.y, lane), -progress
            if lane != NO_ROW:
                progress = distance_along(situation.legs, situation.road.points, box.x, box.y) - car.start_distance
            # Moving on along the route needs no search for the lane's own direction.
            is_following = lane != NO_ROW and lane_before != NO_ROW and gained + progress > 0
            terms.progress, terms.lane_move = (
                progress,
                gained + progress if is_following else _lane_move(situation.road, before, box),
            )
            terms.overspeed = max(
                norm(now.velocity_x, now.velocity_y) - speed_limit_at(situation.road, box.x, box.y), 0.0
            )
            terms.is_off_road, before = _is_far_off_road(situation, box), box


@register_jitable
def _lane_move(road: RoadMap, before: Box, box: Box) -> float:
    """Of the lanes that hold the car's centre, along the one that suits its move best."""
    spot, best = locate(road, box.x, box.y), -math.inf
    for patch in road.patches[spot.first_patch : spot.stop_patch]:
        if patch.kind >= FIRST_LANE_KIND and covers(road, patch, spot):
            area, nearest, move = road.areas[patch.area], math.inf, 0.0
            for index in range(area.first_point, area.stop_point - 1):
                a, b = road.points[index], road.points[index + 1]
                distance = nearest_on_segment(a, b, box.x, box.y)[0]
                if distance < nearest and b.distance > a.distance:
                    along = (box.x - before.x) * (b.x - a.x) + (box.y - before.y) * (b.y - a.y)
                    nearest, move = distance, along / (b.distance - a.distance)
            best = max(best, move)
    return 0.0 if best == -math.inf else best


@register_jitable
def _is_far_off_road(situation: Situation, box: Box) -> bool:
    for index in range(4):
        x, y = corner(box, index)
        is_near = is_well_on_road(situation.road, x, y) or is_drivable(situation, x, y)
        for probe in range(0 if is_near else PROBES):
            cos, sin = cos_sin(probe * math.tau / PROBES)
            is_near = is_near or is_drivable(situation, x + OFF_ROAD_TOLERANCE_M * cos, y + OFF_ROAD_TOLERANCE_M * sin)
        if not is_near:
            return True
    return False
