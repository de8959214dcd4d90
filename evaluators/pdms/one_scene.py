"""Scores plans in a scene that is in no dataset yet, or whose traffic is a forecast."""

from typing import NamedTuple

import numpy as np

from drivegen.datamodules.dataset import PLACE
from drivegen.datamodules.scene.log import Log
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.tables import Row, Table, starts_type
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.score import SCORE_ROWS, Batch
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, SCENE, References, World

_PLACES, _MAP_STARTS, _LOG_STARTS, _REFERENCE_STARTS = (
    np.zeros(1, dtype) for dtype in (PLACE, starts_type(RoadMap), starts_type(Log), starts_type(References))
)


class Course(NamedTuple):
    """A situation but for its traffic."""

    scene: Row
    road: RoadMap
    legs: Table
    route: Table


def score_in(course: Course, sightings: Table, tracks: Table, plans: np.ndarray, hold_ticks: int = 1) -> np.ndarray:
    """The output rows for `plans`. A world of one scene runs the scorer's own kernel, so nothing compiles twice."""
    scenes = np.zeros(1, SCENE)
    scenes[0] = course.scene
    scene = scenes[0]
    scene.hold_ticks = hold_ticks
    scene.stop_track, scene.stop_leg, scene.stop_roadblock = len(tracks), len(course.legs), len(course.route)
    references = References(scenes, tracks, course.legs, course.route)
    world = World(_PLACES, course.road, _MAP_STARTS, sightings, _LOG_STARTS, references, _REFERENCE_STARTS)
    out = np.zeros((SCORE_ROWS, len(plans)))
    batch = Batch(np.zeros(1, np.int64), np.ascontiguousarray(plans), out, np.zeros((0, 0, 3)))
    score_on_cpu(world, filters_for(HORIZON_TICKS), batch, threads=1)
    return out
