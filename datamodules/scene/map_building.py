"""Between shapely's geometry and a RoadMap's tables."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from drivegen.datamodules.scene.polygons import RING, VERTEX
from drivegen.datamodules.scene.polyline import POINT
from drivegen.datamodules.scene.road_grid import with_grid
from drivegen.datamodules.scene.road_map import (
    AREA,
    LAST_DRIVABLE_KIND,
    LINK,
    NO_ROW,
    SEGMENT,
    Area,
    Mark,
    RoadMap,
    outline_of,
)
from drivegen.datamodules.tables import Table, ranges, table

MAX_MAP_EXTENT_M = 100_000
MAX_AREA_EXTENT_M = 10_000
# Lines are straightened within the first length, and cut into segments of at most the second.
SEGMENT_ERROR_M, SEGMENT_M = 0.05, 4.0
# Drivable areas that lie this near count as one road.
SEAM_M = 0.1
KEPT_MAPS = 4
LANES = (Area.LANE, Area.LANE_CONNECTOR)
ROADBLOCKS = (Area.ROADBLOCK, Area.ROADBLOCK_CONNECTOR)


class Shape(NamedTuple):
    """One area as a source describes it. Lanes share one set of ids, and so do roadblocks."""

    kind: Area
    id: int
    polygon: shapely.Geometry | None
    roadblock: int | None = None
    centerline: shapely.LineString | None = None
    speed_limit: float = np.nan


def build_road_map(
    shapes: Sequence[Shape],
    lane_links: Sequence[tuple[int, int]],
    roadblock_links: Sequence[tuple[int, int]],
    marks: Sequence[tuple[Mark, shapely.Geometry]] = (),
) -> RoadMap:
    """Links are (from id, to id). The order of shapes and links is kept, since it breaks ties in route searches.

    `marks` are the lines that the source knows; centre lines, road edges and crosswalks' edges come from the shapes.
    """
    lanes = {shape.id: row for row, shape in enumerate(shapes) if shape.kind in LANES}
    roadblocks = {shape.id: row for row, shape in enumerate(shapes) if shape.kind in ROADBLOCKS}
    links = [
        (rows[source], rows[target])
        for rows, pairs in ((lanes, lane_links), (roadblocks, roadblock_links))
        for source, target in pairs
        if source in rows and target in rows
    ]
    polygons = [shape.polygon for shape in shapes]
    _check_extent(polygons)
    rings, vertices, ring_counts = ring_tables(polygons)
    lines = [shapely.get_coordinates(shape.centerline) for shape in shapes]
    first_ring, stop_ring = ranges(ring_counts)
    first_point, stop_point = ranges([len(line) for line in lines])
    areas = table(
        AREA,
        len(shapes),
        id=[shape.id for shape in shapes],
        kind=[shape.kind for shape in shapes],
        speed_limit=[shape.speed_limit for shape in shapes],
        owner=[row if s.roadblock is None else roadblocks.get(s.roadblock, NO_ROW) for row, s in enumerate(shapes)],
        first_ring=first_ring,
        stop_ring=stop_ring,
        first_point=first_point,
        stop_point=stop_point,
    )
    x, y = np.concatenate(lines).T
    points = table(POINT, len(x), x=x, y=y, distance=np.concatenate([distances(line)[: len(line)] for line in lines]))
    return with_grid(RoadMap(areas, rings, vertices, points, np.array(links, LINK), _segments(shapes, marks)))


def kept_for_each_map[T](make: Callable[[RoadMap], T]) -> Callable[[RoadMap], T]:
    """`make`, remembered for the last few maps. An entry holds its map, so the map's id cannot be reused meanwhile."""
    kept: dict[int, tuple[RoadMap, T]] = {}

    def get(road: RoadMap) -> T:
        entry = kept[id(road)] = kept.pop(id(road)) if id(road) in kept else (road, make(road))
        if len(kept) > KEPT_MAPS:
            del kept[next(iter(kept))]
        return entry[1]

    return get


def distances(line: np.ndarray) -> np.ndarray:
    """How far along a line [n, 2] each of its points lies."""
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))])


def ring_tables(polygons: Sequence[shapely.Geometry | None] | np.ndarray) -> tuple[Table, Table, np.ndarray]:
    """The rings and vertices of polygons, and how many rings each has."""
    pieces, polygon_of_piece = shapely.get_parts(polygons, return_index=True)
    outlines, piece_of_ring = shapely.get_rings(pieces, return_index=True)
    first, stop = ranges(shapely.get_num_coordinates(outlines))
    is_hole = np.diff(piece_of_ring, prepend=-1) == 0
    corners = shapely.get_coordinates(outlines)
    return (
        table(RING, len(outlines), first_vertex=first, stop_vertex=stop, is_hole=is_hole),
        corners.view(VERTEX)[:, 0],
        np.bincount(polygon_of_piece[piece_of_ring], minlength=len(polygons)),
    )


def polygon_of(road: RoadMap, area: int) -> shapely.Geometry:
    pieces: list[list[np.ndarray]] = []
    for first, stop, is_hole in outline_of(road, area).rings.tolist():
        if not is_hole:
            pieces.append([])
        pieces[-1].append(road.vertices[first:stop].view(np.float64).reshape(-1, 2))
    polygons = [shapely.Polygon(shell, holes) for shell, *holes in pieces]
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def centerline_of(road: RoadMap, lane: int) -> np.ndarray:
    """A lane's centre line, [n, 2]."""
    area = road.areas[lane]
    return road.points[area.first_point : area.stop_point].view(np.float64).reshape(-1, 3)[:, :2]


def merged(polygons: Sequence[shapely.Geometry]) -> shapely.Geometry:
    """Their union, without the slivers between them."""
    return shapely.union_all(shapely.buffer(polygons, SEAM_M, join_style="mitre")).buffer(-SEAM_M, join_style="mitre")


def _segments(shapes: Sequence[Shape], marks: Sequence[tuple[Mark, shapely.Geometry]]) -> Table:
    drivable = shapely.simplify(
        [s.polygon for s in shapes if s.kind <= LAST_DRIVABLE_KIND and s.polygon], SEGMENT_ERROR_M / 2
    )
    marks = [
        *marks,
        (Mark.ROAD_EDGE, merged(drivable).boundary),
        *((Mark.LANE_CENTER, shape.centerline) for shape in shapes if shape.centerline),
        *((Mark.CROSSWALK_EDGE, s.polygon.boundary) for s in shapes if s.kind == Area.CROSSWALK and s.polygon),
    ]
    lines, mark_of_line = shapely.get_parts([line for _, line in marks], return_index=True)
    lines = shapely.segmentize(shapely.simplify(lines, SEGMENT_ERROR_M), SEGMENT_M)
    corners, line_of_corner = shapely.get_coordinates(lines, return_index=True)
    starts, along = np.flatnonzero(np.diff(line_of_corner) == 0), distances(corners)
    (x, y), (end_x, end_y), line = corners[starts].T, corners[starts + 1].T, line_of_corner[starts]
    distance = along[starts] - along[np.searchsorted(line_of_corner, line)]
    kind = np.array([kind for kind, _ in marks])[mark_of_line[line]]
    return table(SEGMENT, len(starts), x=x, y=y, end_x=end_x, end_y=end_y, distance=distance, kind=kind)


def _check_extent(polygons: Sequence[shapely.Geometry | None]) -> None:
    if not np.isfinite(shapely.get_coordinates(polygons)).all():
        raise ValueError("a polygon has a corner that is not a number")
    bounds = shapely.bounds(polygons)
    if not np.max(np.nanmax(bounds[:, 2:], axis=0) - np.nanmin(bounds[:, :2], axis=0)) <= MAX_MAP_EXTENT_M:
        raise ValueError(f"it is empty or over {MAX_MAP_EXTENT_M // 1000} km across")
    if np.nanmax(bounds[:, 2:] - bounds[:, :2]) > MAX_AREA_EXTENT_M:
        raise ValueError(f"a polygon is over {MAX_AREA_EXTENT_M // 1000} km across")
