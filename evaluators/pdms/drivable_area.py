"""Drivable area compliance: all four corners stay on roadblocks, intersections and car parks."""

from typing import NamedTuple

from numba.extending import register_jitable

from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.areas import corner_off_road
from drivegen.evaluators.pdms.situation import NEVER, Situation


class RoadExit(NamedTuple):
    tick: int
    corner: int


@register_jitable
def first_road_exit(situation: Situation, ticks: int, work: Row) -> RoadExit:
    for tick in range(ticks + 1):
        index = corner_off_road(situation, work, tick)
        if index != NO_ROW:
            return RoadExit(tick, index)
    return RoadExit(NEVER, NO_ROW)
