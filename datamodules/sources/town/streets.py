"""One log's streets: a winding route through four-way junctions, with a dead-end arm wherever it does not go.

Traffic keeps right. A line is [n, 3] poses, STEP_M apart along the middle of its street.
"""

import itertools
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from drivegen.datamodules.scene.map_building import Shape, build_road_map
from drivegen.datamodules.scene.poses import Poses, poses_from_local
from drivegen.datamodules.scene.road_map import Area, Mark, RoadMap

STEP_M = 1.0
LANE_M = 4.1
WALKWAY_M = 2.5
CORNER_RADIUS_M = 7.0
CROSSWALK_M = 3.0
ARM_M = 80
# Streets that do not meet stay this far apart.
CLEARANCE_M = 32.0
BEND_RADIUS_M, BEND_RAD, STRAIGHT_M = (30.0, 55.0), (0.6, 1.3), (4, 20)
JUNCTION_APPROACH_M = 18


class Turn(IntEnum):
    """In quarter turns to the left."""

    RIGHT = -1
    STRAIGHT = 0
    LEFT = 1


@dataclass(eq=False)
class Way:
    """One direction of a street, or one way across a junction: a roadblock."""

    id: int
    line: Poses
    is_connector: bool = False
    # At the junction where it ends: the connector to take, and the way beyond.
    onward: dict[Turn, tuple["Way", "Way"]] = field(default_factory=dict, repr=False)

    def lane(self, index: int) -> Poses:
        """Lane 0 is next to the middle of the street."""
        return shifted(self.line, -(index + 0.5) * LANE_M)

    def lane_id(self, index: int) -> int:
        return 100_000 + 10 * self.id + index


class Street(NamedTuple):
    forward: Way
    backward: Way
    crosswalks: list[int]  # rows of the forward line


class Junction(NamedTuple):
    turn: Turn  # the route's
    approaches: list[Way]  # the route's, then those from its right, from ahead and from its left


class Streets(NamedTuple):
    lanes: int  # each way
    shoulder_m: float
    speed_limit: float
    route: list[Street]  # a junction lies between each and the next
    arms: list[Street]
    junctions: list[Junction]

    @property
    def half_width(self) -> float:
        return self.lanes * LANE_M + self.shoulder_m

    def route_ways(self) -> list[Way]:
        ways = [self.route[0].forward]
        for junction in self.junctions:
            ways += ways[-1].onward[junction.turn]
        return ways


def shifted(line: Poses, left_m: float) -> Poses:
    return poses_from_local(line, np.array([0.0, left_m, 0.0]))


def turned(poses: Poses, angle: float) -> Poses:
    return poses + np.array([0, 0, angle])


def lay_out(random: np.random.Generator, length_m: float) -> Streets:
    """Streets whose route is at least this long."""
    lanes, shoulder = 1 + int(random.random() < 0.4), random.choice([0.8, 2.4])
    start = np.array([0, 0, random.uniform(-np.pi, np.pi)])
    limit, reach = random.choice([30, 35, 40, 45]) / 3.6, lanes * LANE_M + shoulder + CORNER_RADIUS_M
    # Each step is a street and the junction at its end. A step that comes near earlier ones is drawn again.
    steps: list[tuple[Poses, Turn, dict[Turn, Poses]]] = []
    while sum(len(line) * STEP_M for line, _, _ in steps) < length_m:
        line = _winding_line(random, steps[-1][2][steps[-1][1]][0] if steps else start)
        turn, center = Turn(int(random.integers(-1, 2))), poses_from_local(line[-1], np.array([reach, 0, 0]))
        exits = {
            each: _line(poses_from_local(turned(center, each * np.pi / 2), np.array([reach, 0, 0])), np.zeros(ARM_M))
            for each in Turn
        }
        if _is_clear([line[round(CLEARANCE_M / STEP_M) :], *exits.values()], steps) and _is_clear(
            list(exits.values()), [(line[: -round(CLEARANCE_M / STEP_M)], turn, {})]
        ):
            steps.append((line, turn, exits))
        elif steps and random.random() < 0.1:
            steps.pop()
    return _connect(random, steps, Streets(lanes, shoulder, limit, [], [], []), reach)


def _line(start: Poses, curvatures: np.ndarray, step: float = STEP_M) -> Poses:
    headings = np.concatenate([[0], np.cumsum(curvatures * step)])
    middles = (headings[1:] + headings[:-1]) / 2
    x, y = (np.concatenate([[0], np.cumsum(along(middles) * step)]) for along in (np.cos, np.sin))
    return poses_from_local(start, np.column_stack([x, y, headings]))


def _winding_line(random: np.random.Generator, start: Poses) -> Poses:
    pieces = [np.zeros(JUNCTION_APPROACH_M)]
    for _ in range(random.integers(2, 6)):
        radius = random.uniform(*BEND_RADIUS_M)
        bend = np.full(round(random.uniform(*BEND_RAD) * radius / STEP_M), random.choice([-1, 1]) / radius)
        pieces += [bend, np.zeros(random.integers(*STRAIGHT_M))]
    easing = np.hanning(11)
    return _line(
        start, np.convolve(np.concatenate([*pieces, np.zeros(JUNCTION_APPROACH_M)]), easing / easing.sum(), "same")
    )


def _is_clear(lines: list[Poses], steps: list[tuple[Poses, Turn, dict[Turn, Poses]]]) -> bool:
    earlier = [each for line, turn, exits in steps for each in (line, *(exits[way] for way in exits if way != turn))]
    new, old = (shapely.MultiLineString([line[::4, :2] for line in group]) for group in (lines, earlier))
    swept = np.ptp(np.unwrap(lines[0][:, 2]))
    return swept < np.pi and not shapely.dwithin(new, old, CLEARANCE_M)


def _connect(
    random: np.random.Generator, steps: list[tuple[Poses, Turn, dict[Turn, Poses]]], streets: Streets, reach: float
) -> Streets:
    ids = itertools.count(1)

    def street(line: Poses, crosswalks: list[int]) -> Street:
        return Street(Way(next(ids), line), Way(next(ids), turned(line[::-1], np.pi)), crosswalks)

    for line, _, _ in steps:
        streets.route.append(
            street(line, [int(random.integers(45, len(line) - 25))] if random.random() < 0.6 and len(line) > 80 else [])
        )
    for (_, turn, exits), before, after in zip(steps, streets.route, streets.route[1:], strict=False):
        outward = {each: after if each == turn else street(exits[each], []) for each in Turn}
        streets.arms.extend(arm for arm in outward.values() if arm is not after)
        # Anticlockwise around the junction, so that a right turn leads to the next side.
        approaches = [before.forward, *(outward[each].backward for each in Turn)]
        departures = [before.backward, *(outward[each].forward for each in Turn)]
        for (side, approach), each in itertools.product(enumerate(approaches), Turn):
            length, beyond = reach * (np.pi / 2 if each else 2), departures[(side + 2 + each) % 4]
            count = round(length / STEP_M)
            across = _line(approach.line[-1], np.full(count, each / reach), length / count)
            across[-1] = beyond.line[0]
            approach.onward[each] = Way(next(ids), across, is_connector=True), beyond
        streets.junctions.append(Junction(turn, approaches))
    return streets


def road_map_of(streets: Streets) -> RoadMap:
    shapes: list[Shape] = []
    marks: list[tuple[Mark, shapely.Geometry]] = []
    lane_links, way_links, ids = [], [], itertools.count(1_000_000)
    half = streets.half_width
    for street in (*streets.route, *streets.arms):
        marks.append((Mark.SOLID_YELLOW, _string(street.forward.line)))
        for row in street.crosswalks:
            shapes.append(
                Shape(
                    Area.CROSSWALK,
                    next(ids),
                    _strip(street.forward.line[row : row + round(CROSSWALK_M / STEP_M) + 1], half, -half),
                )
            )
        for way in street.forward, street.backward:
            shapes += [
                *_way_shapes(streets, way),
                Shape(Area.WALKWAY, next(ids), _strip(way.line, -half, -half - WALKWAY_M)),
            ]
            marks += [
                (Mark.DASHED_WHITE, _string(shifted(way.line, -lane * LANE_M))) for lane in range(1, streets.lanes)
            ]
            marks.append((Mark.SOLID_WHITE, _string(shifted(way.line, -streets.lanes * LANE_M))))
            if way.onward:
                marks.append(
                    (Mark.STOP_LINE, _string(np.array([way.line[-1], shifted(way.line[-1], -streets.lanes * LANE_M)])))
                )
            for connector, beyond in way.onward.values():
                shapes += _way_shapes(streets, connector)
                for source, target in (way, connector), (connector, beyond):
                    way_links.append((source.id, target.id))
                    lane_links += [(source.lane_id(lane), target.lane_id(lane)) for lane in range(streets.lanes)]
    for junction in streets.junctions:
        corners = [approach.onward[Turn.RIGHT][0].line for approach in junction.approaches]
        outline = shapely.Polygon(np.concatenate([shifted(corner, -half)[:, :2] for corner in corners]))
        # A little over, so that no rounding leaves a gap to the streets.
        shapes.append(Shape(Area.INTERSECTION, next(ids), outline.buffer(0.02, join_style="mitre")))
        shapes += [Shape(Area.WALKWAY, next(ids), _strip(corner, -half, -half - WALKWAY_M)) for corner in corners]
    return build_road_map(shapes, lane_links, way_links, marks)


def _way_shapes(streets: Streets, way: Way) -> list[Shape]:
    block, lane_kind = (
        (Area.ROADBLOCK_CONNECTOR, Area.LANE_CONNECTOR) if way.is_connector else (Area.ROADBLOCK, Area.LANE)
    )
    shapes = [Shape(block, way.id, _strip(way.line, 0, -streets.half_width))]
    for lane in range(streets.lanes):
        outline = _strip(way.line, -lane * LANE_M, -(lane + 1) * LANE_M)
        shapes.append(
            Shape(lane_kind, way.lane_id(lane), outline, way.id, _string(way.lane(lane)), streets.speed_limit)
        )
    return shapes


def _string(line: Poses) -> shapely.LineString:
    return shapely.linestrings(line[:, :2])


def _strip(line: Poses, left_m: float, right_m: float) -> shapely.Polygon:
    return shapely.polygons(np.concatenate([shifted(line, left_m), shifted(line, right_m)[::-1]])[:, :2])
