"""Scores plans in a scene that is in no dataset yet, or whose traffic is a forecast."""

from typing import NamedTuple

import numpy as np

from drivegen.datamodules.dataset import PLACE
from drivegen.datamodules.scene.log import Log
from drivegen.datamodules.scene.road_map import RoadMap
from drivegen.datamodules.tables import Row, Table, starts_type, table
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.score import Batch
from drivegen.evaluators.pdms.situation import EXTRA, HORIZON_TICKS, SCENE, Extension, References, World
from drivegen.evaluators.pdms.totals import SCORE_ROWS

_PLACES = np.zeros(1, PLACE)
_STARTS = {kind: np.zeros(1, starts_type(kind)) for kind in (RoadMap, Log, References, Extension)}


class Course(NamedTuple):
    """A situation but for its traffic."""

    scene: Row
    road: RoadMap
    legs: Table
    route: Table


def extension_of(past: Table, red_lanes: Table) -> Extension:
    """One scene's, in which nothing is forgiven."""
    return Extension(table(EXTRA, 1, stop_past=len(past), stop_red_lane=len(red_lanes)), past, red_lanes)


def score_in(
    course: Course,
    sightings: Table,
    tracks: Table,
    plans: np.ndarray,
    extension: Extension | None = None,
    hold_ticks: int = 1,
) -> np.ndarray:
    """The output rows for `plans`, by v2's rules if there is an `extension`.

    A world of one scene runs the scorer's own kernel, so nothing compiles twice.
    """
    scenes = np.zeros(1, SCENE)
    scenes[0] = course.scene
    scene = scenes[0]
    scene.hold_ticks = hold_ticks
    scene.stop_track, scene.stop_leg, scene.stop_roadblock = len(tracks), len(course.legs), len(course.route)
    references = References(scenes, tracks, course.legs, course.route)
    world = World(
        _PLACES,
        course.road,
        _STARTS[RoadMap],
        sightings,
        _STARTS[Log],
        references,
        _STARTS[References],
        extension or Extension(),
        _STARTS[Extension],
    )
    out = np.zeros((SCORE_ROWS, len(plans)))
    batch = Batch(np.zeros(1, np.int64), np.ascontiguousarray(plans), out, np.zeros((0, 0, 3)))
    score_on_cpu(world, filters_for(HORIZON_TICKS), batch, threads=1)
    return out
