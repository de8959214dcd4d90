"""Who is about in one log of the town, and where everyone is at each tick."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.log import Command, Kind
from drivegen.datamodules.scene.map_building import distances
from drivegen.datamodules.scene.poses import Poses, poses_from_local
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M, HALF_LENGTH_M, TICK_S
from drivegen.datamodules.sources.town.driving import EVENT, GATE, NOT_YET_S, PATH_STEP_M, VEHICLE, WAYPOINT, drive
from drivegen.datamodules.sources.town.streets import (
    CROSSWALK_M,
    LANE_M,
    WALKWAY_M,
    Streets,
    Turn,
    Way,
    shifted,
    turned,
)
from drivegen.datamodules.tables import Table, joined, ranges, table

LATERAL_MPS2, SLOWING_MPS2 = 2.9, 1.5
ALL_RED_S = 3.0
RED_SHARE = 0.55
COMMAND_WITHIN_M = 30.0
START_M = 12.0
COMMANDS = {Turn.LEFT: Command.LEFT, Turn.STRAIGHT: Command.STRAIGHT, Turn.RIGHT: Command.RIGHT}


class Traffic(NamedTuple):
    """T ticks, N other road users. Poses are in the map's frame, with headings unwrapped over time."""

    ego: np.ndarray  # [T, 4]: the rear axle's pose, and its speed
    commands: np.ndarray  # [T]
    poses: np.ndarray  # [T, N, 3], NaN while one is not about
    sizes: np.ndarray  # [N, 3]: length, width, height
    kinds: np.ndarray  # [N]
    light_lanes: np.ndarray  # [L] ids of lane connectors
    is_red: np.ndarray  # [T, L]


class _Walker(NamedTuple):
    """Walks `length` metres straight on from `start`, once its event has begun."""

    start: Poses
    speed: float
    length: float
    event: int


def simulate(random: np.random.Generator, streets: Streets, ticks: int) -> Traffic:
    script = _Script(random, streets)
    events, gates = np.array(script.events, EVENT), np.array(script.gates, GATE)
    paths = [script.path(ways, lane) for ways, lane in script.itineraries]
    first, stop = ranges([len(path) for path in paths])
    vehicles = np.array([(*row, first[path], stop[path]) for *row, path in script.vehicles], VEHICLE)
    states = drive(joined(paths, WAYPOINT), vehicles, gates, events, ticks)

    times = np.arange(ticks)[:, None] * TICK_S
    walkers = np.zeros((ticks, len(script.walkers), 3))
    for column, walker in enumerate(script.walkers):
        walked = np.clip((times - events[walker.event].began_s) * walker.speed, 0, walker.length)
        walkers[:, column] = poses_from_local(walker.start, walked * [1, 0, 0])
    standing = np.reshape([pose for pose, _, _ in script.standing], (1, -1, 3)).repeat(ticks, axis=0)
    sizes = [
        *script.vehicle_sizes,
        *([0.6, 0.6, random.uniform(1.6, 1.9)] for _ in script.walkers),
        *(size for _, size, _ in script.standing),
    ]
    kinds = (
        [Kind.VEHICLE] * len(script.vehicle_sizes)
        + [Kind.PEDESTRIAN] * len(script.walkers)
        + [kind for _, _, kind in script.standing]
    )

    lanes, lights = np.array(script.lights, int).reshape(-1, 2).T
    since = times - events["began_s"][gates["event"][lights]]
    driven = START_M + np.cumsum(states[:, 0, 3]) * TICK_S
    commands = np.full(ticks, Command.STRAIGHT)
    for begin, end, turn in script.turns:
        commands[(driven > begin - COMMAND_WITHIN_M) & (driven < end)] = COMMANDS[turn]
    return Traffic(
        states[:, 0],
        commands,
        np.concatenate([states[:, 1:, :3], walkers, standing], axis=1),
        np.array(sizes),
        np.array(kinds),
        lanes,
        (since >= gates["closes_s"][lights]) & (since < gates["opens_s"][lights]),
    )


class _Script:
    """Everything that is drawn before anything moves."""

    def __init__(self, random: np.random.Generator, streets: Streets) -> None:
        self._random, self._streets, self._route = random, streets, streets.route_ways()
        self._lane = int(random.integers(streets.lanes))
        lengths = [distances(way.lane(self._lane)[:, :2])[-1] for way in self._route]
        self._starts = dict(zip(self._route, np.cumsum([0, *lengths]), strict=False))
        self._gates_on: dict[Way, list[tuple[int, int]]] = {}  # (row of its line, gate)
        self.events: list[tuple[float, float, float]] = []
        self.gates: list[tuple[float, float, int]] = []
        self.lights: list[tuple[int, int]] = []  # (lane id, gate)
        self.turns: list[tuple[float, float, Turn]] = []  # from and to along the route
        self.walkers: list[_Walker] = []
        self.standing: list[tuple[Poses, Sequence[float], Kind]] = []
        self.itineraries = [(self._route, self._lane)]
        self.vehicles = [(START_M, streets.speed_limit, AXLE_TO_CENTER_M + HALF_LENGTH_M, HALF_LENGTH_M, 0)]
        self.vehicle_sizes: list[Sequence[float]] = []
        self._add_junctions()
        self._add_pedestrians()
        self._add_vehicles()
        self._add_roadside()

    def path(self, ways: Sequence[Way], lane: int) -> Table:
        lines = [way.lane(lane) for way in ways]
        line = np.concatenate([*(each[:-1] for each in lines), lines[-1][-1:]])
        along = distances(line[:, :2])
        steps = np.arange(0, along[-1], PATH_STEP_M)
        x, y, heading = (np.interp(steps, along, values) for values in (line[:, 0], line[:, 1], np.unwrap(line[:, 2])))
        squared = LATERAL_MPS2 / np.maximum(np.abs(np.gradient(heading, PATH_STEP_M)), 1e-4)
        # Slow enough here to slow gently for every bend ahead.
        squared = np.minimum.accumulate((squared + 2 * SLOWING_MPS2 * steps)[::-1])[::-1] - 2 * SLOWING_MPS2 * steps
        path = table(WAYPOINT, len(steps), x=x, y=y, heading=heading, speed=np.sqrt(squared), gate=NO_ROW)
        for way, first in zip(ways, ranges([len(each) - 1 for each in lines])[0], strict=True):
            for row, gate in self._gates_on.get(way, ()):
                path["gate"][min(int(along[first + row] / PATH_STEP_M), len(path) - 1)] = gate
        return path

    def _event(self, distance: float, waiting_distance: float) -> int:
        self.events.append((distance, min(distance, waiting_distance), NOT_YET_S))
        return len(self.events) - 1

    def _gate(self, way: Way, row: int, closes_s: float, opens_s: float, event: int) -> int:
        self.gates.append((closes_s, opens_s, event))
        self._gates_on.setdefault(way, []).append((row, len(self.gates) - 1))
        return len(self.gates) - 1

    def _add_junctions(self) -> None:
        """Cross traffic has green until the lights change, which is early or only as the expert comes to a stop."""
        for junction in self._streets.junctions:
            connector, beyond = junction.approaches[0].onward[junction.turn]
            line = self._starts[connector]
            self.turns.append((line, self._starts[beyond], junction.turn))
            early = self._random.uniform(6, 22) if self._random.random() < RED_SHARE else self._random.uniform(85, 120)
            event = self._event(line - early, line - 50)
            # Oncoming traffic waits while the route turns left across it.
            reds = [ALL_RED_S, None, math.inf if junction.turn == Turn.LEFT else ALL_RED_S, None]
            for approach, until in zip(junction.approaches, reds, strict=True):
                closed = (0.0, math.inf) if until is None else (-math.inf, until)
                gate = self._gate(approach, len(approach.line) - 1, *closed, event)
                self.lights += [
                    (way.lane_id(lane), gate)
                    for way, _ in approach.onward.values()
                    for lane in range(self._streets.lanes)
                ]

    def _add_pedestrians(self) -> None:
        random, kerb = self._random, self._streets.half_width + 0.6
        for street in self._streets.route:
            ahead, back = street.forward, street.backward
            for row in street.crosswalks:
                at = self._starts[ahead] + row
                event, speed = self._event(at - random.uniform(38, 55), at - 55), random.uniform(1.4, 1.9)
                start = poses_from_local(ahead.line[row], np.array([CROSSWALK_M / 2, -kerb, np.pi / 2]))
                self.walkers.append(_Walker(start, speed, 2 * kerb + 1, event))
                self._gate(ahead, row, 0.0, (kerb + 0.5) / speed, event)
                self._gate(back, len(back.line) - 1 - row - round(CROSSWALK_M), 0.0, 2 * kerb / speed, event)
            for way in ahead, back:
                for row in random.integers(len(way.line), size=random.poisson(1.5)):
                    pose = shifted(way.line[row], -self._streets.half_width - WALKWAY_M * random.uniform(0.4, 0.8))
                    self.standing.append(
                        (turned(pose, random.uniform(-3, 3)), (0.6, 0.6, random.uniform(1.6, 1.9)), Kind.PEDESTRIAN)
                    )

    def _add_vehicles(self) -> None:
        random, streets = self._random, self._streets
        for lane in range(streets.lanes):
            # Leaders leave the route at the next junction but one, so that the expert is not held up for good.
            for number, street in enumerate(streets.route):
                ways = self._route[2 * number : 2 * number + 1]
                goes_on = number < len(streets.junctions)
                ways = (
                    [*ways, *street.forward.onward[streets.junctions[number].turn]]
                    if goes_on and random.random() < 0.5
                    else ways
                )
                self._populate(_straight_on(ways), lane, 45.0 if number == 0 else 20.0, spacing=130, slowest=0.45)
                self._populate(_straight_on([street.backward]), lane, 20.0, spacing=60, slowest=0.7)
            for arm in streets.arms:
                self._populate(_straight_on([arm.backward]), lane, 5.0, spacing=55, slowest=0.8)

    def _populate(self, ways: list[Way], lane: int, first_m: float, spacing: float, slowest: float) -> None:
        """Vehicles along the first of `ways`, which leave room to stop at its end."""
        random, distance = self._random, first_m
        self.itineraries.append((ways, lane))
        while (distance := distance + random.exponential(spacing - 20)) < len(ways[0].line) - 28:
            size = _vehicle_size(random)
            top_speed = self._streets.speed_limit * random.uniform(slowest, 1.0)
            self.vehicles.append((distance, top_speed, size[0] / 2, size[0] / 2, len(self.itineraries) - 1))
            self.vehicle_sizes.append(size)
            distance += 20

    def _add_roadside(self) -> None:
        """Parked cars on wide shoulders, but not on the outside of bends; and rows of cones."""
        random, streets = self._random, self._streets
        for street in (*streets.route, *streets.arms):
            for way in street.forward, street.backward:
                lefts = np.gradient(np.unwrap(way.line[:, 2]))
                crosswalks = [row if way is street.forward else len(way.line) - row for row in street.crosswalks]
                works = random.integers(-150, len(way.line))
                for row in range(8, len(way.line) - 8, 7):
                    middle = shifted(way.line[row], -streets.lanes * LANE_M - streets.shoulder_m / 2 - 0.15)
                    if (
                        any(abs(row - crosswalk) < 10 for crosswalk in crosswalks)
                        or lefts[max(row - 12, 0) : row + 4].max() > 0.01
                    ):
                        continue
                    if 0 <= row - works < 22:
                        cones = poses_from_local(middle, np.array([[-2.3, 0, 0], [0, 0, 0], [2.3, 0, 0]]))
                        self.standing += [(cone, (0.4, 0.4, 0.8), Kind.TRAFFIC_CONE) for cone in cones]
                    elif streets.shoulder_m > 2 and random.random() < 0.35:
                        self.standing.append((middle, _vehicle_size(random, trucks=False), Kind.VEHICLE))


def _straight_on(ways: list[Way]) -> list[Way]:
    while ways[-1].onward:
        ways = [*ways, *ways[-1].onward[Turn.STRAIGHT]]
    return ways


def _vehicle_size(random: np.random.Generator, trucks: bool = True) -> Sequence[float]:
    if trucks and random.random() < 0.12:
        return random.uniform([5.5, 2.0, 2.3], [7.0, 2.2, 3.0]).tolist()
    return random.uniform([4.0, 1.75, 1.4], [5.0, 1.95, 1.8]).tolist()
