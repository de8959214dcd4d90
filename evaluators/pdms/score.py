"""One plan's PDM score, in either version. `cpu.py` and `cuda.py` launch this over many plans."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.collisions import collision_score
from drivegen.evaluators.pdms.comfort import acceleration_size, is_comfortable
from drivegen.evaluators.pdms.contacts import LONGEST_PROJECTION_TICKS, bound_ego, first_contacts, overlaps
from drivegen.evaluators.pdms.drivable_area import first_road_exit
from drivegen.evaluators.pdms.driving_direction import driving_direction_compliance
from drivegen.evaluators.pdms.filters import Filters
from drivegen.evaluators.pdms.history_comfort import is_comfortable_since
from drivegen.evaluators.pdms.lane_keeping import keeps_lane
from drivegen.evaluators.pdms.progress import ego_progress, progress_metres
from drivegen.evaluators.pdms.rollout import roll_out
from drivegen.evaluators.pdms.situation import NEVER, Situation, World, scene_at, views_at
from drivegen.evaluators.pdms.time_to_collision import is_too_close
from drivegen.evaluators.pdms.totals import SCORE_ROWS, Column, gate_of, total_of
from drivegen.evaluators.pdms.traffic_lights import runs_red_light

# A plan with a value beyond this is as invalid as one with NaN, which keeps all arithmetic finite.
MAX_PLAN_VALUE = 1e6


class State(IntEnum):
    """What a rollout gives out for each tick."""

    X = 0
    Y = 1
    HEADING = 2
    ACCELERATION_SIZE = 3


class Batch(NamedTuple):
    """N scenes with K plans each, of P poses."""

    numbers: np.ndarray  # [N]
    plans: np.ndarray  # [N * K, P, 3], float64; or [K, P, 3] if all scenes share them
    out: np.ndarray  # [SCORE_ROWS or all columns, N * K], zero to begin with
    rollouts: np.ndarray  # [N * K, ticks + 1, State], or empty if not wanted


class Fault(NamedTuple):
    score: float
    tick: int
    sighting: int | np.int64


@register_jitable
def score_plan(world: World, filters: Filters, batch: Batch, index: int, work: Row) -> None:
    plan, out = batch.plans[index % len(batch.plans)], batch.out[:, index]
    if not is_valid_plan(plan):
        return
    place = world.places[batch.numbers[index // (batch.out.shape[1] // len(batch.numbers))]]
    scene = scene_at(world, place)
    situation = Situation(scene, *views_at(world, place))
    ticks, is_extended, forgiven = len(filters.speed_fit), len(world.extension.extras) > 0, 0
    roll_out(scene, filters, plan, work)
    _score_shared_rules(situation, ticks, work, out, is_extended)
    if is_extended:
        forgiven = _score_extended_rules(world, place, situation, filters, work, out)
    else:
        out[Column.COMFORT.value] = is_comfortable(scene, filters, work)
    _sum_up(scene, forgiven, out, is_extended)
    for tick in range(ticks + 1 if len(batch.rollouts) else 0):
        state = batch.rollouts[index, tick]
        state[State.X.value], state[State.Y.value] = work.x[tick], work.y[tick]
        state[State.HEADING.value] = work.heading[tick]
        state[State.ACCELERATION_SIZE.value] = acceleration_size(scene, work, tick)


@register_jitable
def _sum_up(scene: Row, forgiven: int, out: np.ndarray, is_extended: bool) -> None:
    # Progress goes by the gate as it is before anything is forgiven.
    metres, gate = out[Column.PROGRESS_M.value], gate_of(out, is_extended)
    out[Column.EGO_PROGRESS.value] = ego_progress(metres, gate, scene.reference_progress, is_extended)
    for column in range(SCORE_ROWS if forgiven else 0):
        if forgiven >> column & 1:
            out[column] = 1.0
    out[Column.SCORE.value], out[Column.VALID.value] = total_of(out, is_extended), 1.0


@register_jitable
def _score_shared_rules(situation: Situation, ticks: int, work: Row, out: np.ndarray, is_extended: bool) -> None:
    # v2 has no traffic beyond the horizon, so it stops projecting the car when that would reach past it.
    last_projected = ticks - LONGEST_PROJECTION_TICKS if is_extended else ticks
    collision, too_close = _traffic_faults(situation, ticks, last_projected, work)
    road_exit = first_road_exit(situation, ticks, work)
    out[Column.NO_AT_FAULT_COLLISIONS.value] = collision.score
    out[Column.DRIVABLE_AREA_COMPLIANCE.value] = road_exit.tick == NEVER
    out[Column.TIME_TO_COLLISION_WITHIN_BOUND.value] = too_close.score
    out[Column.DRIVING_DIRECTION_COMPLIANCE.value] = driving_direction_compliance(situation, ticks, work, is_extended)
    out[Column.PROGRESS_M.value] = progress_metres(situation, ticks, work)
    if len(out) > SCORE_ROWS:
        out[Column.COLLISION_TICK.value], out[Column.COLLISION_SIGHTING.value] = collision.tick, collision.sighting
        out[Column.TOO_CLOSE_TICK.value], out[Column.TOO_CLOSE_SIGHTING.value] = too_close.tick, too_close.sighting
        out[Column.OFF_ROAD_TICK.value], out[Column.OFF_ROAD_CORNER.value] = road_exit.tick, road_exit.corner


@register_jitable
def _score_extended_rules(
    world: World, place: Row, situation: Situation, filters: Filters, work: Row, out: np.ndarray
) -> int:
    """Returns the columns to forgive, as bits."""
    extension, start, ticks = world.extension, world.extension_starts[place.log], len(filters.speed_fit)
    extra = extension.extras[start.extras + place.row]
    past = extension.past[start.past + extra.first_past : start.past + extra.stop_past]
    red_lanes = extension.red_lanes[start.red_lanes + extra.first_red_lane : start.red_lanes + extra.stop_red_lane]
    # First, for the other two write over the bounds in `work`.
    out[Column.TRAFFIC_LIGHT_COMPLIANCE.value] = not runs_red_light(situation, red_lanes, ticks, work)
    out[Column.LANE_KEEPING.value] = keeps_lane(situation, ticks, work)
    out[Column.HISTORY_COMFORT.value] = is_comfortable_since(past, situation.scene, filters, ticks, work)
    return extra.forgiven


@register_jitable
def is_valid_plan(plan: np.ndarray) -> bool:
    is_valid = True
    for pose in range(len(plan)):
        for axis in range(3):
            is_valid &= math.fabs(plan[pose, axis]) <= MAX_PLAN_VALUE
    return is_valid


@register_jitable
def _traffic_faults(situation: Situation, ticks: int, last_projected: int, work: Row) -> tuple[Fault, Fault]:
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
        if projected.tick < min(too_close.tick, last_projected + 1) and is_too_close(situation, projected, work):
            too_close = Fault(0.0, projected.tick, sighting)
    return collision, too_close
