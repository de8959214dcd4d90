"""PDM-Closed: propose along three paths at five speeds, score each against a forecast, and keep the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.errors import InputError, check_number, some_of
from drivegen.datamodules.scene.idm import Driver
from drivegen.datamodules.scene.log import FUTURE_FRAMES, Scene
from drivegen.datamodules.scene.map_building import distances
from drivegen.datamodules.scene.planner import Observation, at_2_hz
from drivegen.datamodules.scene.polyline import LEG
from drivegen.datamodules.scene.poses import poses_of, poses_to_local
from drivegen.datamodules.scene.vehicle import footprint
from drivegen.datamodules.tables import Row, Table, ranges, table
from drivegen.evaluators.pdms.closed.forecast import HOLD_TICKS, forecast
from drivegen.evaluators.pdms.closed.graph import LaneGraph, graph_of
from drivegen.evaluators.pdms.closed.path import project, shifted_path
from drivegen.evaluators.pdms.closed.proposals import propose
from drivegen.evaluators.pdms.closed.route import centerline_lanes, repaired_route
from drivegen.evaluators.pdms.one_scene import Course, extension_of, score_in
from drivegen.evaluators.pdms.progress import ego_progress_of
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, PAST, SCENE
from drivegen.evaluators.pdms.totals import Column, gate_of, total_of
from drivegen.evaluators.pdms.traffic import index_tracks
from drivegen.evaluators.pdms.traffic_lights import index_red_lanes

MAX_CHOICES = 16
UNKNOWN_SPEED_LIMIT_MPS = 15.0
IN_EVERY_FRAME = -1  # as bits


class Proposals(NamedTuple):
    """With the forecast that they are judged against. The two versions differ only in which they choose."""

    course: Course
    plans: np.ndarray  # [15, 51, 3]
    sightings: Table
    tracks: Table
    red_lanes: list[int]


@dataclass(frozen=True)
class PDMClosed:
    """PDM-Closed as a Planner. The defaults are NAVSIM's. With one offset and one share, it is plain IDM."""

    poses: int = 8
    offsets_m: Sequence[float] = (0.0, -1.0, 1.0)  # to the left; the first of equal proposals wins
    speed_limit_shares: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 1.0)
    min_gap_m: float = Driver().min_gap_m
    headway_s: float = Driver().headway_s
    max_acceleration_mps2: float = Driver().max_acceleration_mps2
    max_deceleration_mps2: float = Driver().max_deceleration_mps2
    privileged = True

    def __post_init__(self) -> None:
        if self.poses not in (8, FUTURE_FRAMES):
            raise InputError(f"model.poses is {self.poses!r}. Give 8 or {FUTURE_FRAMES}.")
        for name, least, most in ("offsets_m", -4, 4), ("speed_limit_shares", 0.01, 3):
            if not isinstance(values := getattr(self, name), list | tuple) or not 1 <= len(values) <= MAX_CHOICES:
                raise InputError(f"model.{name} is {values!r}. Give a list of 1 to {MAX_CHOICES} numbers.")
            for value in values:
                check_number(f"One of model.{name}", value, least, most)
        for name in Driver._fields[:-1]:
            check_number(f"model.{name}", getattr(self, name), 0.01, 100)

    @property
    def driver(self) -> Driver:
        return Driver(*(float(getattr(self, name)) for name in Driver._fields[:-1]))  # type: ignore[arg-type]

    def plan(self, observation: Observation) -> np.ndarray:
        plans = np.stack([best_of(proposals_for(scene, self), False) for scene in observation.scenes])
        return at_2_hz(plans)[:, : self.poses]

    def drive(self, simulation: Any) -> np.ndarray:
        from drivegen.evaluators.closed_loop.replanning import replan

        return replan(self, simulation)


OFFICIAL = PDMClosed()


def proposals_for(scene: Scene, planner: PDMClosed = OFFICIAL) -> Proposals:
    if scene.road is None or not len(scene.route):
        raise InputError(f"scene {scene.token} has no map or no route, which PDM-Closed needs. Use another planner.")
    graph, ego = graph_of(scene.road), _scene_row(scene)
    pose = (ego.x, ego.y, scene.ego.heading)
    route = repaired_route(graph, logged_route(graph, scene), pose)
    lanes = centerline_lanes(graph, route, pose)
    centerline = np.concatenate([graph.poses(lane) for lane in lanes])
    course = Course(ego, scene.road, _legs(graph, lanes, centerline), np.array(route, np.int32))
    car = footprint(ego.x, ego.y, ego.cos, ego.sin)
    ego.start_distance = project(course.legs, scene.road.points, car.x, car.y)

    red_lanes = graph.lanes_among(route, set(scene.red_lane_ids.tolist()))
    expected = forecast(scene, graph, red_lanes, car)
    limit = scene.road.areas["speed_limit"][lanes[0]]
    speeds = np.array(planner.speed_limit_shares, float) * (UNKNOWN_SPEED_LIMIT_MPS if math.isnan(limit) else limit)
    proposals = [
        propose(shifted_path(centerline, left), ego, expected, planner.driver, speeds) for left in planner.offsets_m
    ]
    plans = poses_to_local(poses_of(scene.ego), np.concatenate(proposals))
    tracks = index_tracks(ego, expected.sightings, 0, len(expected.sightings))
    return Proposals(course, plans, expected.sightings, tracks, red_lanes)


def best_of(proposals: Proposals, is_extended: bool) -> np.ndarray:
    """[51, 3] at 10 Hz in the ego frame. The first pose is on the chosen path, not where the car is."""
    course, plans, sightings, tracks, red_lanes = proposals
    extension = None
    if is_extended:
        # Even a red lane that holds the car counts here, and then every proposal scores 0.
        red = index_red_lanes(course.scene, course.road, dict.fromkeys(red_lanes, IN_EVERY_FRAME))
        extension = extension_of(np.zeros(0, PAST), red)
    out = score_in(course, sightings, tracks, plans[:, : HORIZON_TICKS + 1], extension, HOLD_TICKS)
    scores = scores_among(out, is_extended)
    return plans[scores.argmax()]


def _scene_row(scene: Scene) -> Row:
    frame, row = scene.ego, np.zeros(1, SCENE)[0]
    row.x, row.y, row.cos, row.sin = frame.x, frame.y, math.cos(frame.heading), math.sin(frame.heading)
    row.velocity_x, row.velocity_y = frame.velocity
    row.acceleration_x, row.acceleration_y = frame.acceleration
    row.frame, row.hold_ticks, row.is_scorable = scene.frame, 1, True
    return row


def logged_route(graph: LaneGraph, scene: Scene) -> list[int]:
    ids = scene.route.tolist()
    if unknown := [each for each in ids if each not in graph.roadblock_rows]:
        problem = f"has roadblocks that its map lacks ({some_of(unknown)})"
    elif not any(graph.lanes_of[graph.roadblock_rows[each]] for each in ids):
        problem = "has no lane in its map"
    else:
        return [graph.roadblock_rows[each] for each in ids]
    raise InputError(f"the route of scene {scene.token} {problem}. Use the maps that the logs were made with.")


def _legs(graph: LaneGraph, lanes: list[int], centerline: np.ndarray) -> Table:
    areas, along = graph.road.areas[lanes], distances(centerline[:, :2])
    first, _ = ranges(areas["stop_point"] - areas["first_point"])
    return table(
        LEG,
        len(lanes),
        first_point=areas["first_point"],
        stop_point=areas["stop_point"],
        distance=along[first],
        longest_step=np.maximum.reduceat(np.diff(along), first),
    )


def scores_among(out: np.ndarray, is_extended: bool) -> np.ndarray:
    """Proposals, on the last axis, are measured against the one that gets furthest. v2 lets comfort pass here."""
    metres, gates = out[Column.PROGRESS_M], gate_of(out, is_extended)
    furthest = (gates * metres).max(axis=-1, keepdims=True)
    out[Column.EGO_PROGRESS] = ego_progress_of(metres, gates, furthest, is_extended)
    if is_extended:
        out[Column.HISTORY_COMFORT] = 1
    return total_of(out, is_extended)
