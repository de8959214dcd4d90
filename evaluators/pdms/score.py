"""One plan's PDM score, from its subscores. `cpu.py` and `cuda.py` launch this over many plans."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.road_map import NO_ROW, road_map_from
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.collisions import collision_score
from drivegen.evaluators.pdms.comfort import is_comfortable
from drivegen.evaluators.pdms.contacts import bound_ego, first_contacts, overlaps
from drivegen.evaluators.pdms.drivable_area import first_road_exit
from drivegen.evaluators.pdms.driving_direction import driving_direction_compliance
from drivegen.evaluators.pdms.filters import Filters
from drivegen.evaluators.pdms.progress import ego_progress, progress_metres
from drivegen.evaluators.pdms.rollout import roll_out
from drivegen.evaluators.pdms.situation import NEVER, Situation, World
from drivegen.evaluators.pdms.time_to_collision import is_too_close

PROGRESS_WEIGHT = 5.0
TIME_TO_COLLISION_WEIGHT = 5.0
COMFORT_WEIGHT = 2.0
# A plan with a value beyond this is as invalid as one with NaN, which keeps all arithmetic finite.
MAX_PLAN_VALUE = 1e6


class Column(IntEnum):
    """Rows of the output. Those after PROGRESS_M say why a plan failed, and are filled only if there is room."""

    NO_AT_FAULT_COLLISIONS = 0
    DRIVABLE_AREA_COMPLIANCE = 1
    EGO_PROGRESS = 2
    TIME_TO_COLLISION_WITHIN_BOUND = 3
    COMFORT = 4
    DRIVING_DIRECTION_COMPLIANCE = 5
    SCORE = 6
    VALID = 7
    PROGRESS_M = 8
    COLLISION_TICK = 9
    COLLISION_SIGHTING = 10
    TOO_CLOSE_TICK = 11
    TOO_CLOSE_SIGHTING = 12
    OFF_ROAD_TICK = 13
    OFF_ROAD_CORNER = 14


SCORE_ROWS = Column.PROGRESS_M.value + 1


class Batch(NamedTuple):
    """N scenes with K plans each, of P poses."""

    numbers: np.ndarray  # [N]
    plans: np.ndarray  # [N * K, P, 3], float64
    out: np.ndarray  # [SCORE_ROWS or all columns, N * K], zero to begin with
    rollouts: np.ndarray  # [N * K, ticks + 1, 3], or empty if not wanted


class Fault(NamedTuple):
    score: float
    tick: int
    sighting: int | np.int64


@register_jitable
def total_score(gate: float, progress: float, time_to_collision: float, comfort: float) -> float:
    weighted = PROGRESS_WEIGHT * progress + TIME_TO_COLLISION_WEIGHT * time_to_collision + COMFORT_WEIGHT * comfort
    return gate * weighted / (PROGRESS_WEIGHT + TIME_TO_COLLISION_WEIGHT + COMFORT_WEIGHT)


@register_jitable
def score_plan(world: World, filters: Filters, batch: Batch, index: int, work: Row) -> None:
    if not _is_valid(batch.plans[index]):
        return
    place = world.places[batch.numbers[index // (len(batch.plans) // len(batch.numbers))]]
    references, start = world.references, world.reference_starts[place.log]
    scene = references.scenes[start.scenes + place.row]
    situation = Situation(
        scene,
        road_map_from(world.maps, world.map_starts[place.map]),
        world.sightings[world.log_starts[place.log].sightings :],
        references.tracks[start.tracks + scene.first_track : start.tracks + scene.stop_track],
        references.legs[start.legs + scene.first_leg : start.legs + scene.stop_leg],
        references.routes[start.routes + scene.first_roadblock : start.routes + scene.stop_roadblock],
    )
    ticks = len(filters.speed_fit)
    roll_out(scene, filters, batch.plans[index], work)
    _score_rollout(situation, filters, ticks, work, batch.out[:, index])
    if len(batch.rollouts):
        for tick in range(ticks + 1):
            pose = batch.rollouts[index, tick]
            pose[0], pose[1], pose[2] = work.x[tick], work.y[tick], work.heading[tick]


@register_jitable
def _score_rollout(situation: Situation, filters: Filters, ticks: int, work: Row, out: np.ndarray) -> None:
    collision, too_close = _traffic_faults(situation, ticks, work)
    road_exit = first_road_exit(situation, ticks, work)
    on_road = 1.0 if road_exit.tick == NEVER else 0.0
    comfort = 1.0 if is_comfortable(situation.scene, filters, work) else 0.0
    metres = progress_metres(situation, ticks, work)
    progress = ego_progress(metres, collision.score * on_road, situation.scene.reference_progress)

    out[Column.NO_AT_FAULT_COLLISIONS.value] = collision.score
    out[Column.DRIVABLE_AREA_COMPLIANCE.value] = on_road
    out[Column.EGO_PROGRESS.value] = progress
    out[Column.TIME_TO_COLLISION_WITHIN_BOUND.value] = too_close.score
    out[Column.COMFORT.value] = comfort
    out[Column.DRIVING_DIRECTION_COMPLIANCE.value] = driving_direction_compliance(situation, ticks, work)
    out[Column.SCORE.value] = total_score(collision.score * on_road, progress, too_close.score, comfort)
    out[Column.VALID.value], out[Column.PROGRESS_M.value] = 1.0, metres
    if len(out) > SCORE_ROWS:
        out[Column.COLLISION_TICK.value], out[Column.COLLISION_SIGHTING.value] = collision.tick, collision.sighting
        out[Column.TOO_CLOSE_TICK.value], out[Column.TOO_CLOSE_SIGHTING.value] = too_close.tick, too_close.sighting
        out[Column.OFF_ROAD_TICK.value], out[Column.OFF_ROAD_CORNER.value] = road_exit.tick, road_exit.corner


@register_jitable
def _is_valid(plan: np.ndarray) -> bool:
    is_valid = True
    for pose in range(len(plan)):
        for axis in range(3):
            is_valid &= math.fabs(plan[pose, axis]) <= MAX_PLAN_VALUE
    return is_valid


@register_jitable
def _traffic_faults(situation: Situation, ticks: int, work: Row) -> tuple[Fault, Fault]:
    """The worst collision (the earliest of equals), and the earliest time that a collision was under a second away."""
    collision = too_close = Fault(1.0, NEVER, NO_ROW)
    bounds = bound_ego(ticks, work)
    extent = max(-bounds.min_x, -bounds.min_y, bounds.max_x, bounds.max_y)
    for index in range(len(situation.tracks)):
        track = situation.tracks[index]
        if track.gap > extent:
            break
        if not overlaps(track, bounds):
            continue
        driven, projected = first_contacts(situation, track, ticks, work)
        sighting = np.int64(track.first_sighting)
        if driven.tick != NEVER:
            score = collision_score(situation, situation.sightings[sighting], driven, work)
            if score < collision.score or (score == collision.score < 1 and driven.tick < collision.tick):
                collision = Fault(score, driven.tick, sighting)
        if projected.tick < too_close.tick and is_too_close(situation, projected, work):
            too_close = Fault(0.0, projected.tick, sighting)
    return collision, too_close
