"""A batch of scenes made ready to be driven, by any number of planners."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.log import FUTURE_TICKS, TICKS_PER_FRAME, Scene
from drivegen.datamodules.scene.planner import ego_history
from drivegen.datamodules.scene.polyline import LEG, POINT
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.tables import Table, joined, ranges, table
from drivegen.evaluators.closed_loop.state import ACTOR, LIGHT, MAX_TICKS, PAST_TICKS, RUN, TICK
from drivegen.evaluators.pdms.closed.graph import LaneGraph, graph_of
from drivegen.evaluators.pdms.closed.path import Path, corridor, project, shifted_path
from drivegen.evaluators.pdms.scenes import Scenes
from drivegen.evaluators.pdms.situation import SCENE, Situation, scene_at, views_at
from drivegen.evaluators.versions import V1


class Paths(NamedTuple):
    """Each scene's centre line, moved sideways."""

    legs: Table  # one a scene, counting from its own first point
    firsts: np.ndarray
    points: Table
    headings: np.ndarray
    lights: np.ndarray  # [light, 3]: from where to where the car would touch its lane, and where the lane's middle is


class Stage:
    def __init__(self, dataset: Dataset, numbers: np.ndarray, ticks: np.ndarray) -> None:
        source = Scenes(dataset, V1)
        source.check(numbers)
        self.dataset, self.world, self.ticks = dataset, source.world, ticks
        self.scenes = [dataset[number] for number in numbers]
        courses = [
            Situation(scene_at(self.world, each), *views_at(self.world, each)) for each in dataset.places[numbers]
        ]
        self.cars = joined([course.scene for course in courses], SCENE)
        self._lanes = [_lanes_of(scene, course.legs) for scene, course in zip(self.scenes, courses, strict=True)]
        actors = [_actors(*each) for each in zip(self.scenes, ticks, strict=True)]
        self._lights = [
            _lights(scene, course.route.tolist(), dict(zip(lanes, course.legs["distance"], strict=True)))
            for scene, course, lanes in zip(self.scenes, courses, self._lanes, strict=True)
        ]
        self.actors, self.lights = joined(actors, ACTOR), joined(self._lights, LIGHT)
        self.runs = runs = table(RUN, len(numbers), number=numbers, ticks=ticks, is_valid=True)
        runs["first_actor"], runs["stop_actor"] = ranges([len(each) for each in actors])
        runs["first_light"], runs["stop_light"] = ranges([len(each) for each in self._lights])
        # [B, PAST_TICKS + ticks + 1 + FUTURE_TICKS]
        self.logged = joined([_logged(scene, ticks.max()) for scene in self.scenes], TICK).reshape(len(numbers), -1)
        self.commands = np.array([_commands(scene, self.logged[0, ::TICKS_PER_FRAME].size) for scene in self.scenes])
        self.first_ticks = np.array([TICKS_PER_FRAME * (1 - ego_history(scene).valid.sum()) for scene in self.scenes])
        self.paths = cache(self._paths)

    def _paths(self, left_m: float) -> Paths:
        paths, reaches = [], []
        for scene, lanes, lights in zip(self.scenes, self._lanes, self._lights, strict=True):
            graph = _graph(scene)
            paths.append(path := shifted_path(np.concatenate([graph.poses(lane) for lane in lanes]), left_m))
            swept = corridor(path, 0, np.inf) if len(lights) else None
            reaches += [_reach(path, swept, graph.polygon(area)) for area in lights["area"].tolist()]
        return Paths(
            joined([path.legs for path in paths], LEG),
            ranges([len(path.points) for path in paths])[0],
            joined([path.points for path in paths], POINT),
            np.concatenate([path.headings for path in paths]),
            np.reshape(reaches, (-1, 3)),
        )


def logged_ticks(scene: Scene) -> int:
    """For how long the log goes on with its poses and its boxes."""
    frames = scene.log.frames[scene.frame : scene.frame + MAX_TICKS // TICKS_PER_FRAME + 1]
    return TICKS_PER_FRAME * (int(np.cumprod(frames["has_pose"] & frames["has_traffic"]).sum()) - 1)


def _commands(scene: Scene, count: int) -> np.ndarray:
    return scene.log.frames["command"].take(scene.frame - PAST_TICKS // TICKS_PER_FRAME + np.arange(count), mode="clip")


def _graph(scene: Scene) -> LaneGraph:
    assert scene.road is not None
    return graph_of(scene.road)


def _lanes_of(scene: Scene, legs: Table) -> list[int]:
    assert scene.road is not None
    firsts, stops = scene.road.areas["first_point"], scene.road.areas["stop_point"]
    return [int(np.argmax((firsts == leg.first_point) & (stops == leg.stop_point))) for leg in legs]


def _actors(scene: Scene, ticks: int) -> Table:
    first, last = scene.ego, scene.log.frames[scene.frame - (-ticks // TICKS_PER_FRAME)]
    _, rows = np.unique(scene.log.sightings["track"][first.first_sighting : last.stop_sighting], return_index=True)
    return table(ACTOR, len(rows), sighting=first.first_sighting + rows, rate=1)


def _lights(scene: Scene, route: Sequence[int], distances: dict[int, float]) -> Table:
    graph = _graph(scene)
    frames = scene.red_frames(MAX_TICKS // TICKS_PER_FRAME)
    lanes = graph.lanes_among(route, frames)
    columns: dict = {
        "red_frames": [frames[graph.ids[lane]] for lane in lanes],
        "distance": [distances.get(lane, np.nan) for lane in lanes],
    }
    return table(LIGHT, len(lanes), area=lanes, **columns)


def _reach(path: Path, swept: shapely.Geometry, lane: shapely.Geometry) -> tuple[float, float, float]:
    shared = shapely.get_coordinates(shapely.intersection(swept, shapely.make_valid(lane)))
    along = [project(path.legs, path.points, x, y) for x, y in shared] or [np.nan]
    return min(along), max(along), project(path.legs, path.points, *shapely.get_coordinates(lane.centroid)[0])


def _logged(scene: Scene, ticks: int) -> Table:
    """Beyond the log's end, the car goes straight on."""
    first = max(scene.frame - PAST_TICKS // TICKS_PER_FRAME, 0)
    frames = scene.log.frames[first : scene.frame + (MAX_TICKS + FUTURE_TICKS) // TICKS_PER_FRAME + 1]
    known, frames = (
        (np.flatnonzero(frames["has_pose"]) + first - scene.frame) * TICKS_PER_FRAME,
        frames[frames["has_pose"]],
    )
    wanted, headings = np.arange(-PAST_TICKS, ticks + FUTURE_TICKS + 1), np.unwrap(frames["heading"])
    columns = {"x": frames["x"], "y": frames["y"], "heading": headings}
    for name in "velocity", "acceleration":
        columns[f"{name}_x"], columns[f"{name}_y"] = frames[name].T
    rows = table(TICK, len(wanted), **{name: np.interp(wanted, known, values) for name, values in columns.items()})
    beyond = np.maximum(wanted - known[-1], 0) * TICK_S * rows["velocity_x"]
    rows["x"] += beyond * np.cos(headings[-1])
    rows["y"] += beyond * np.sin(headings[-1])
    return rows
