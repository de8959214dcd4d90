"""Repairs a logged route, and picks the lanes of its centre line."""

import itertools
import math

import numpy as np
import shapely

from drivegen.datamodules.scene.geometry import Box, corner
from drivegen.datamodules.scene.road_map import Area
from drivegen.datamodules.scene.vehicle import footprint
from drivegen.evaluators.pdms.areas import MAP_RADIUS_M
from drivegen.evaluators.pdms.closed.graph import LaneGraph, fewest_steps

type Pose = tuple[float, float, float]

NEARBY_M = 1.0
FITS_WITHIN_M = 3.0
FITS_WITHIN_RAD = math.pi / 4
SEARCH_BACK_ROADBLOCKS = 15
SEARCH_AHEAD_ROADBLOCKS = 30
REJOIN_WITHIN_ROADBLOCKS = 3


def repaired_route(graph: LaneGraph, logged: list[int], ego: Pose) -> list[int]:
    """The route joined to where the car is, with its gaps filled, and cut where it first crosses itself."""
    route = list(dict.fromkeys(logged))
    start, candidates = _current_roadblocks(graph, route, ego)
    if start not in route:
        if back := fewest_steps(graph.predecessors, route[0], candidates, SEARCH_BACK_ROADBLOCKS):
            route = back[:0:-1] + route
        elif ahead := fewest_steps(graph.successors, start, route[:REJOIN_WITHIN_ROADBLOCKS], SEARCH_AHEAD_ROADBLOCKS):
            route = ahead + route[route.index(ahead[-1]) + 1 :]
    filled = route[:1]
    for before, after in itertools.pairwise(route):
        if before not in graph.predecessors[after]:
            filled += fewest_steps(graph.successors, before, [after], SEARCH_AHEAD_ROADBLOCKS)[1:-1]
        filled.append(after)
    return list(dict.fromkeys(filled[: graph.first_loop(tuple(filled))]))


def centerline_lanes(graph: LaneGraph, route: list[int], ego: Pose) -> list[int]:
    start = _starting_lane(graph, route, ego)
    first = route.index(graph.owners[start])
    return graph.lanes_towards(start, route[first : first + SEARCH_AHEAD_ROADBLOCKS][-1], set(route))


def box_polygon(box: Box) -> shapely.Polygon:
    return shapely.Polygon([corner(box, index) for index in (0, 2, 3, 1)])


def _current_roadblocks(graph: LaneGraph, route: list[int], ego: Pose) -> tuple[int, list[int]]:
    """The roadblock that the car is most likely in, and all that it may be in."""
    x, y, _ = ego
    tree, rows = graph.roadblock_tree
    square = shapely.box(x - NEARBY_M, y - NEARBY_M, x + NEARBY_M, y + NEARBY_M)
    nearby = sorted(rows[tree.query(square, "intersects")].tolist()) or _nearest_of_each_kind(
        graph, shapely.Point(x, y)
    )
    misfits = [(row, *graph.misfit(lane, *ego)) for row in nearby for lane in graph.lanes_of[row]]
    fitting = [misfit for misfit in misfits if misfit[1] < FITS_WITHIN_M and misfit[2] < FITS_WITHIN_RAD]
    if best := [misfit for misfit in fitting if misfit[0] in route] or fitting:
        return min(best, key=lambda misfit: misfit[1])[0], [row for row, _, _ in best]
    return min(misfits, key=lambda misfit: misfit[1], default=nearby)[0], nearby


def _nearest_of_each_kind(graph: LaneGraph, point: shapely.Point) -> list[int]:
    tree, rows = graph.roadblock_tree
    radius = MAP_RADIUS_M / 4
    kinds = set(graph.road.areas["kind"][rows].tolist())
    while True:
        near = np.sort(tree.query(point, "dwithin", radius))
        by_distance = rows[near[np.argsort(shapely.distance(tree.geometries[near], point), kind="stable")]].tolist()
        nearest = {graph.kinds[row]: row for row in reversed(by_distance)}
        if len(nearest) == len(kinds) or radius == math.inf:
            return [nearest[kind] for kind in (Area.ROADBLOCK, Area.ROADBLOCK_CONNECTOR) if kind in nearest]
        radius *= 4


def _starting_lane(graph: LaneGraph, route: list[int], ego: Pose) -> int:
    x, y, heading = ego
    lanes = [lane for roadblock in route for lane in graph.lanes_of[roadblock]]
    polygons = np.array([graph.polygon(lane) for lane in lanes])
    if under_axle := np.flatnonzero(shapely.intersects_xy(polygons, x, y)).tolist():
        return min((lanes[index] for index in under_axle), key=lambda lane: graph.misfit(lane, *ego)[1])
    car = footprint(x, y, math.cos(heading), math.sin(heading))
    if (under_center := shapely.contains_xy(polygons, car.x, car.y)).any():
        return lanes[under_center.argmax()]
    return lanes[np.nanargmin(shapely.distance(polygons, box_polygon(car)))]
