"""Traffic light compliance, of v2: the car never touches a lane of its route while that lane's light is red."""

from collections.abc import Mapping

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import box_from_local, to_local
from drivegen.datamodules.scene.log import TICKS_PER_FRAME
from drivegen.datamodules.scene.polygons import polygon_touches_box
from drivegen.datamodules.scene.road_map import RoadMap, outline_of
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.pdms.contacts import overlaps, tick_bounds
from drivegen.evaluators.pdms.situation import RED_LANE, Situation, ego_box
from drivegen.evaluators.pdms.traffic import BOUNDS_MARGIN_M


@register_jitable
def runs_red_light(situation: Situation, red_lanes: Table, ticks: int, work: Row) -> bool:
    """The bounds in `work` must be filled."""
    for index in range(len(red_lanes)):
        lane = red_lanes[index]
        for tick in range(ticks + 1):
            if overlaps(lane, tick_bounds(work, tick)) and lane.frames >> (tick // TICKS_PER_FRAME) & 1:
                box = box_from_local(situation.scene, ego_box(work, tick))
                if polygon_touches_box(outline_of(situation.road, lane.area), box):
                    return True
    return False


def index_red_lanes(scene: Row, road: RoadMap, frames_by_lane: Mapping[int, int]) -> Table:
    """RED_LANE rows, from each lane's row in the map and its bits."""
    rows = np.zeros(len(frames_by_lane), RED_LANE)
    for row, (lane, frames) in zip(rows, frames_by_lane.items(), strict=True):
        rings = outline_of(road, lane).rings
        vertices = road.vertices[rings[0].first_vertex : rings[-1].stop_vertex]
        x, y = to_local(scene, vertices["x"], vertices["y"])
        row.min_x, row.max_x = x.min() - BOUNDS_MARGIN_M, x.max() + BOUNDS_MARGIN_M
        row.min_y, row.max_y = y.min() - BOUNDS_MARGIN_M, y.max() + BOUNDS_MARGIN_M
        row.area, row.frames = lane, frames
    return rows
