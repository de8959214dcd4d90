"""A road map as flat tables, in the map's own frame. `map_building.py` makes one; `road_grid.py` looks points up."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.polygons import RING, VERTEX, Outline
from drivegen.datamodules.scene.polyline import POINT
from drivegen.datamodules.tables import Row, Table, row_type


class Area(IntEnum):
    """Kinds of polygon. The first three are drivable; a roadblock is the lanes that run side by side."""

    ROADBLOCK = 0
    INTERSECTION = 1
    CAR_PARK = 2
    LANE = 3
    LANE_CONNECTOR = 4
    ROADBLOCK_CONNECTOR = 5
    WALKWAY = 6
    CROSSWALK = 7


class Mark(IntEnum):
    """Kinds of road segment. White and yellow lines are paint; the others are not."""

    LANE_CENTER = 0
    ROAD_EDGE = 1
    LANE_BOUNDARY = 2  # of unknown paint
    DASHED_WHITE = 3
    SOLID_WHITE = 4
    DASHED_YELLOW = 5
    SOLID_YELLOW = 6
    CROSSWALK_EDGE = 7
    STOP_LINE = 8


NO_ROW = -1
LAST_DRIVABLE_KIND = Area.CAR_PARK.value

# A lane has a centre line, a speed limit (NaN if unknown) and its roadblock as `owner`. Other areas own themselves.
AREA = row_type(
    id="i8",
    speed_limit="f8",
    owner="i4",
    first_ring="i4",
    stop_ring="i4",
    first_point="i4",
    stop_point="i4",
    kind="u1",
)
# Lanes lead to lanes, and roadblocks to roadblocks.
LINK = row_type(source="i4", target="i4")
# A straight piece of a line on the road, `distance` metres along that line.
SEGMENT = row_type(x="f8", y="f8", end_x="f8", end_y="f8", distance="f4", kind="u1")
GRID = row_type(x="f8", y="f8", columns="i4", rows="i4")
# What one area covers of one cell: a bit for each of the cell's 8 x 8 dots, and the area's edges that cross the cell.
PATCH = row_type(inside="u8", crossed="u8", area="i4", first_edge="i4", stop_edge="i4", kind="u1")


class RoadMap(NamedTuple):
    areas: Table = np.zeros(0, AREA)
    rings: Table = np.zeros(0, RING)
    vertices: Table = np.zeros(0, VERTEX)
    points: Table = np.zeros(0, POINT)
    links: Table = np.zeros(0, LINK)
    segments: Table = np.zeros(0, SEGMENT)
    grid: Table = np.zeros(0, GRID)  # one row: the corner, and the size in tiles
    tiles: Table = np.zeros(0, np.int32)  # each tile's first cell
    cells: Table = np.zeros(0, np.int32)  # each cell's first patch, and one more at the end
    paved: Table = np.zeros(0, np.uint64)  # each cell's dots that lie wholly in one drivable area
    patches: Table = np.zeros(0, PATCH)  # in a cell, by kind
    edges: Table = np.zeros(0, np.int32)  # each edge's first vertex


@register_jitable
def road_map_from(stack: RoadMap, start: Row) -> RoadMap:
    """The map that begins at `start` in a stack of maps."""
    return RoadMap(
        stack.areas[start.areas :],
        stack.rings[start.rings :],
        stack.vertices[start.vertices :],
        stack.points[start.points :],
        stack.links[start.links :],
        stack.segments[start.segments :],
        stack.grid[start.grid :],
        stack.tiles[start.tiles :],
        stack.cells[start.cells :],
        stack.paved[start.paved :],
        stack.patches[start.patches :],
        stack.edges[start.edges :],
    )


@register_jitable
def outline_of(road: RoadMap, area: int) -> Outline:
    return Outline(road.rings[road.areas[area].first_ring : road.areas[area].stop_ring], road.vertices)
