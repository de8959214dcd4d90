"""Reads the vector map of one Argoverse 2 log, and groups its lanes as nuPlan does."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from drivegen.datamodules.errors import reading
from drivegen.datamodules.scene.map_building import Shape, build_road_map, merged
from drivegen.datamodules.scene.road_map import Area, Mark, RoadMap

type Entry = dict[str, Any]

REMEDY = "Download the log again, or move it out of the folder."
CENTERLINE_STEP_M = 0.5
SIDES = ("left", "right")
# A double line counts as one, which is solid if either half is.
PAINT = {
    (False, "WHITE"): Mark.DASHED_WHITE,
    (True, "WHITE"): Mark.SOLID_WHITE,
    (False, "YELLOW"): Mark.DASHED_YELLOW,
    (True, "YELLOW"): Mark.SOLID_YELLOW,
}


class Lane(NamedTuple):
    roadblock: int  # the lowest id among the lanes that run beside it, the same way
    is_connector: bool
    polygon: shapely.Geometry
    centerline: np.ndarray  # [n, 2]
    successors: list[int]


def read_lanes(path: Path) -> dict[int, Lane]:
    """The lanes for cars and buses, by id."""
    with reading(path, "an Argoverse 2 map", REMEDY):
        return _lanes(json.loads(path.read_bytes()))


def read_av2_map(path: Path) -> RoadMap:
    with reading(path, "an Argoverse 2 map", REMEDY):
        archive = json.loads(path.read_bytes())
        lanes = _lanes(archive)
        links = [(source, target) for source, lane in lanes.items() for target in lane.successors]
        roadblock_links = dict.fromkeys((lanes[source].roadblock, lanes[target].roadblock) for source, target in links)
        shapes = [*_lane_shapes(lanes), *_other_shapes(archive, lanes)]
        return build_road_map(shapes, links, [(a, b) for a, b in roadblock_links if a != b], _marks(archive))


def _lanes(archive: Entry) -> dict[int, Lane]:
    entries = {entry["id"]: entry for entry in archive["lane_segments"].values() if entry["lane_type"] != "BIKE"}
    if not entries:
        raise ValueError("it has no lane for cars")
    edges = {lane: [_points(entry[f"{side}_lane_boundary"]) for side in SIDES] for lane, entry in entries.items()}
    lines = {lane: _midline(*pair) for lane, pair in edges.items()}
    groups = DisjointSet(entries)
    for lane, entry in entries.items():
        # A neighbour may be oncoming, or lie beyond the map's edge.
        for other in entries.keys() & {entry[f"{side}_neighbor_id"] for side in SIDES}:
            is_same_way = (lines[lane][-1] - lines[lane][0]) @ (lines[other][-1] - lines[other][0]) > 0
            if is_same_way and entry["is_intersection"] == entries[other]["is_intersection"]:
                groups.merge(lane, other)
    return {
        lane: Lane(
            min(groups.subset(lane)),
            entry["is_intersection"],
            _between(*edges[lane]),
            lines[lane],
            [successor for successor in entry["successors"] if successor in entries],
        )
        for lane, entry in entries.items()
    }


def _lane_shapes(lanes: dict[int, Lane]) -> Iterator[Shape]:
    for number, lane in lanes.items():
        if number == lane.roadblock:
            outline = merged([other.polygon for other in lanes.values() if other.roadblock == number])
            yield Shape(Area.ROADBLOCK_CONNECTOR if lane.is_connector else Area.ROADBLOCK, number, outline)
        kind = Area.LANE_CONNECTOR if lane.is_connector else Area.LANE
        yield Shape(kind, number, lane.polygon, lane.roadblock, shapely.LineString(lane.centerline))


def _other_shapes(archive: Entry, lanes: dict[int, Lane]) -> Iterator[Shape]:
    junctions = shapely.get_parts(merged([lane.polygon for lane in lanes.values() if lane.is_connector]))
    for number, junction in enumerate(junctions[~shapely.is_empty(junctions)]):
        yield Shape(Area.INTERSECTION, number, junction)
    # Argoverse's drivable area runs from kerb to kerb. A car park is our kind for what is drivable and has no lanes.
    paved = merged([_polygon(_points(area["area_boundary"])) for area in archive["drivable_areas"].values()])
    for number, area in enumerate([] if paved.is_empty else shapely.get_parts(paved)):
        yield Shape(Area.CAR_PARK, number, area)
    for crossing in archive["pedestrian_crossings"].values():
        corners = shapely.multipoints(_points(crossing["edge1"] + crossing["edge2"]))
        if corners.convex_hull.area:
            yield Shape(Area.CROSSWALK, crossing["id"], corners.convex_hull)


def _marks(archive: Entry) -> list[tuple[Mark, shapely.Geometry]]:
    """Each line once, though the lanes on both its sides list it. Unpainted boundaries are left out."""
    marks: dict[shapely.Geometry, Mark] = {}
    for entry in archive["lane_segments"].values():
        for side in SIDES:
            if (paint := entry[f"{side}_lane_mark_type"]) != "NONE":
                line = shapely.LineString(_points(entry[f"{side}_lane_boundary"])).normalize()
                marks.setdefault(line, PAINT.get(("SOLID" in paint, paint.rpartition("_")[2]), Mark.LANE_BOUNDARY))
    return [(mark, line) for line, mark in marks.items()]


def _points(entries: list[Entry]) -> np.ndarray:
    return np.array([(point["x"], point["y"]) for point in entries], np.float64)


def _midline(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Halfway between points that lie the same share along each boundary."""
    edges = [shapely.LineString(left), shapely.LineString(right)]
    shares = np.linspace(0, 1, math.ceil(max(shapely.length(edges)) / CENTERLINE_STEP_M) + 1)
    return np.mean([shapely.get_coordinates(edge.interpolate(shares, normalized=True)) for edge in edges], axis=0)


def _between(left: np.ndarray, right: np.ndarray) -> shapely.Geometry:
    return _polygon(np.concatenate([left, right[::-1]]))


def _polygon(corners: np.ndarray) -> shapely.Geometry:
    return shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)
