"""A map's lanes and roadblocks as a graph, with the searches that PDM-Closed makes in it."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
import shapely

from drivegen.datamodules.scene.geometry import wrap_angle
from drivegen.datamodules.scene.map_building import LANES, ROADBLOCKS, centerline_of, kept_for_each_map, polygon_of
from drivegen.datamodules.scene.road_map import Area, RoadMap

LOOP_OVERLAP_M2 = 1.0
KEPT_ROUTES = 64


class LaneGraph:
    """Lanes and roadblocks are rows of the map's areas. Every list keeps the map's order, which breaks ties."""

    def __init__(self, road: RoadMap) -> None:
        self.road = road
        self.kinds, self.owners, self.ids = (road.areas[name].tolist() for name in ("kind", "owner", "id"))
        self.roadblock_rows = {self.ids[row]: row for row, kind in enumerate(self.kinds) if kind in ROADBLOCKS}
        self.successors: dict[int, list[int]] = defaultdict(list)
        self.predecessors: dict[int, list[int]] = defaultdict(list)
        self.lanes_of: dict[int, list[int]] = defaultdict(list)
        for source, target in road.links.tolist():
            self.successors[source].append(target)
            self.predecessors[target].append(source)
        has_line = (road.areas["stop_point"] - road.areas["first_point"] > 1).tolist()
        self.lanes = {row for row, kind in enumerate(self.kinds) if kind in LANES and has_line[row]}
        for lane in sorted(self.lanes):
            self.lanes_of[self.owners[lane]].append(lane)
        self.polygon = cache(lambda area: polygon_of(road, area))
        self.poses = cache(self._poses)
        self.first_loop = lru_cache(KEPT_ROUTES)(self._first_loop)

    @cached_property
    def roadblock_tree(self) -> tuple[shapely.STRtree, np.ndarray]:
        rows = np.array(list(self.roadblock_rows.values()))
        return shapely.STRtree([self.polygon(row) for row in rows.tolist()]), rows

    def lanes_among(self, route: Sequence[int], ids: Collection[int]) -> list[int]:
        """The route's lanes that have one of the map's `ids`."""
        return [lane for roadblock in route for lane in self.lanes_of[roadblock] if self.ids[lane] in ids]

    def length(self, lane: int) -> float:
        return float(self.road.points["distance"][self.road.areas["stop_point"][lane] - 1])

    def misfit(self, lane: int, x: float, y: float, heading: float) -> tuple[float, float]:
        """The distance to the centre line's nearest point, and the angle to the line there."""
        poses = self.poses(lane)
        distances = np.hypot(poses[:, 0] - x, poses[:, 1] - y)
        nearest = distances.argmin()
        return distances[nearest], abs(wrap_angle(poses[nearest, 2] - heading))

    def lanes_towards(self, start: int, goal_roadblock: int, route: Collection[int]) -> list[int]:
        """The shortest chain of the route's lanes into the goal; failing that, the one with the most lanes."""
        order = itertools.count()
        # A chain that is found again, shorter, keeps its place among equals.
        found = {start: (0.0, next(order), [start])}
        queue, done = [found[start]], {}
        while queue:
            distance, _, chain = heapq.heappop(queue)
            if chain[-1] in done:
                continue
            if self.owners[chain[-1]] == goal_roadblock:
                return chain
            done[chain[-1]] = chain
            for lane in self.successors[chain[-1]]:
                if lane in self.lanes and self.owners[lane] in route and lane not in done:
                    shortest, place, _ = found.get(lane) or (np.inf, next(order), [])
                    if distance + self.length(lane) < shortest:
                        found[lane] = (distance + self.length(lane), place, [*chain, lane])
                        heapq.heappush(queue, found[lane])
        return max(done.values(), key=len)

    def _poses(self, lane: int) -> np.ndarray:
        """Each point of the centre line, heading for the next."""
        line = centerline_of(self.road, lane)
        dx, dy = np.diff(line, axis=0).T
        headings = np.arctan2(dy, dx)
        return np.column_stack([line, np.append(headings, headings[-1])])

    def _first_loop(self, route: tuple[int, ...]) -> int:
        """Where a route first crosses a junction over its own earlier path; its length if it never does."""
        places = np.flatnonzero([self.kinds[row] == Area.ROADBLOCK_CONNECTOR for row in route])
        polygons = shapely.make_valid(np.array([self.polygon(route[place]) for place in places], object))
        later, earlier = shapely.STRtree(polygons).query(polygons)
        later, earlier = later[earlier < later], earlier[earlier < later]
        overlaps = shapely.area(shapely.intersection(polygons[later], polygons[earlier])) > LOOP_OVERLAP_M2
        return int(places[later[overlaps]].min(initial=len(route)))


graph_of = kept_for_each_map(LaneGraph)


def fewest_steps(neighbours: Mapping[int, Sequence[int]], start: int, goals: Collection[int], most: int) -> list[int]:
    """A path of at most `most` nodes from `start` to a goal, or an empty one.

    The devkit's search lists a node once for every way to reach it. It stops at the first goal listed, and a node's
    parent is the last one listed. Keeping each level in both orders gives the same path without the repeats.
    """
    by_first, by_last = [start], [start]
    levels: list[dict[int, int]] = []
    for _ in range(most):
        if reached := [node for node in by_first if node in goals]:
            path = reached[:1]
            for parents in reversed(levels):
                path.append(parents[path[-1]])
            return path[::-1]
        by_first = list(dict.fromkeys(child for node in by_first for child in neighbours[node]))
        levels.append({})
        for node in by_last:
            for child in neighbours[node]:
                levels[-1].pop(child, None)
                levels[-1][child] = node
        by_last = list(levels[-1])
    return []
