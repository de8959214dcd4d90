"""Which of the map's areas the car is in, counting only those that the devkit loads for the scene."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, box_from_local, corner, from_local
from drivegen.datamodules.scene.polygons import polygon_touches_box
from drivegen.datamodules.scene.road_grid import Spot, covers, is_well_on_road, locate
from drivegen.datamodules.scene.road_map import LAST_DRIVABLE_KIND, NO_ROW, Area, outline_of
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.situation import Situation, ego_box

MAP_RADIUS_M = 100.0
FIRST_LANE_KIND = Area.LANE.value
INTERSECTION_KIND = Area.INTERSECTION.value


@register_jitable
def _is_in_map_square(scene: Row, x: float, y: float) -> bool:
    center_x, center_y = from_local(scene, AXLE_TO_CENTER_M, 0.0)
    return (abs(x - center_x) <= MAP_RADIUS_M) & (abs(y - center_y) <= MAP_RADIUS_M)


@register_jitable
def is_loaded(situation: Situation, area: int) -> bool:
    """Whether the area, or a lane's roadblock, touches the square around the car's start."""
    road = situation.road
    owner = road.areas[area].owner
    if owner == NO_ROW:
        return False
    x, y = from_local(situation.scene, AXLE_TO_CENTER_M, 0.0)
    return polygon_touches_box(outline_of(road, owner), Box(x, y, 1.0, 0.0, MAP_RADIUS_M, MAP_RADIUS_M))


@register_jitable
def _counts_for(situation: Situation, area: int, spot: Spot) -> bool:
    """`is_loaded` for an area that owns itself and holds the spot."""
    return _is_in_map_square(situation.scene, spot.x, spot.y) or is_loaded(situation, area)


@register_jitable
def is_drivable(situation: Situation, x: float, y: float) -> bool:
    road = situation.road
    spot = locate(road, x, y)
    for index in range(spot.first_patch, spot.stop_patch):
        patch = road.patches[index]
        if patch.kind > LAST_DRIVABLE_KIND:
            break
        if covers(road, patch, spot) and _counts_for(situation, patch.area, spot):
            return True
    return False


@register_jitable
def corner_off_road(situation: Situation, work: Row, tick: int) -> int:
    """A corner of the car that is outside every drivable area, or NO_ROW."""
    box = box_from_local(situation.scene, ego_box(work, tick))
    doubtful = 0
    for index in range(4):
        x, y = corner(box, index)
        doubtful |= (not (is_well_on_road(situation.road, x, y) & _is_in_map_square(situation.scene, x, y))) << index
    for index in range(4 if doubtful else 0):
        x, y = corner(box, index)
        if doubtful >> index & 1 and not is_drivable(situation, x, y):
            return index
    return NO_ROW


@register_jitable
def is_in_intersection(situation: Situation, x: float, y: float) -> bool:
    road = situation.road
    spot = locate(road, x, y)
    for index in range(spot.first_patch, spot.stop_patch):
        patch = road.patches[index]
        if patch.kind == INTERSECTION_KIND and covers(road, patch, spot) and _counts_for(situation, patch.area, spot):
            return True
    return False


@register_jitable
def is_out_of_lane(situation: Situation, work: Row, tick: int) -> bool:
    """Whether the car is off the road, or has corners in several lanes and no lane holds all four."""
    if corner_off_road(situation, work, tick) != NO_ROW:
        return True
    road, box = situation.road, box_from_local(situation.scene, ego_box(work, tick))
    some_lane, is_in_several = NO_ROW, False
    for corner_index in range(4):
        x, y = corner(box, corner_index)
        spot = locate(road, x, y)
        for index in range(spot.first_patch, spot.stop_patch):
            patch = road.patches[index]
            if patch.kind >= FIRST_LANE_KIND and covers(road, patch, spot) and is_loaded(situation, patch.area):
                if corner_index == 0 and _holds_all_corners(situation, patch.area, box):
                    return False
                is_in_several |= (some_lane != NO_ROW) & (some_lane != patch.area)
                some_lane = patch.area
    return is_in_several


@register_jitable
def _holds_all_corners(situation: Situation, lane: int, box: Box) -> bool:
    road, held = situation.road, 0
    for corner_index in range(4):
        x, y = corner(box, corner_index)
        spot = locate(road, x, y)
        for index in range(spot.first_patch, spot.stop_patch):
            held += road.patches[index].area == lane and covers(road, road.patches[index], spot)
    return held == 4
