"""Driving direction compliance: how far the car's centre moves outside the route's lanes in its worst second."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import from_local, norm
from drivegen.datamodules.scene.road_grid import covers, locate
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.pdms.areas import FIRST_LANE_KIND, is_in_intersection, is_loaded
from drivegen.evaluators.pdms.situation import Situation, ego_box

# The devkit's one-second window takes in the moves into both of its ends.
WINDOW_MOVES = 11
COMPLIANT_BELOW_M = 2.0
VIOLATING_FROM_M = 6.0


@register_jitable
def driving_direction_compliance(situation: Situation, ticks: int, work: Row, is_extended: bool) -> float:
    """v2 does not count moves in an intersection."""
    total = work.off_route
    total[0], worst, lane = 0.0, 0.0, NO_ROW
    for tick in range(1, ticks + 1):
        box = ego_box(work, tick)
        x, y = from_local(situation.scene, box.x, box.y)
        lane = route_lane_at(situation, x, y, lane)
        total[tick] = total[tick - 1]
        if lane == NO_ROW and not (is_extended and is_in_intersection(situation, x, y)):
            before = ego_box(work, tick - 1)
            total[tick] += norm(box.x - before.x, box.y - before.y)
            worst = max(worst, total[tick] - total[max(tick - WINDOW_MOVES, 0)])
    return compliance_after(worst)


@register_jitable
def compliance_after(metres: float) -> float:
    return 1.0 if metres < COMPLIANT_BELOW_M else 0.5 if metres < VIOLATING_FROM_M else 0.0


@register_jitable
def route_lane_at(situation: Situation, x: float, y: float, known_lane: int) -> int:
    """A lane of the route that holds the point, or NO_ROW. `known_lane` has passed the slower tests already."""
    road = situation.road
    spot = locate(road, x, y)
    for index in range(spot.first_patch, spot.stop_patch):
        patch = road.patches[index]
        if patch.area == known_lane and covers(road, patch, spot):
            return known_lane
    for index in range(spot.first_patch, spot.stop_patch):
        patch = road.patches[index]
        if (
            patch.kind >= FIRST_LANE_KIND
            and covers(road, patch, spot)
            and _is_among(situation.route, road.areas[patch.area].owner)
            and is_loaded(situation, patch.area)
        ):
            return patch.area
    return NO_ROW


@register_jitable
def _is_among(values: Table, value: int) -> bool:
    is_found = False
    for index in range(len(values)):
        is_found |= values[index] == value
    return is_found
