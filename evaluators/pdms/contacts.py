"""When the car first touches a track, as driven and as projected ahead. Only the first contact with a track counts."""

import math
from typing import NamedTuple

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, boxes_touch, norm, reach
from drivegen.datamodules.scene.log import TICKS_PER_FRAME
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.situation import NEVER, Situation, ego_box
from drivegen.evaluators.pdms.traffic import Motion, box_at, center_at, motion_between, tick_of

# The car is projected 0, 0.3, 0.6 and 0.9 s ahead, whenever it moves.
PROJECTIONS = 4
PROJECTION_STEP_TICKS = 3
LONGEST_PROJECTION_TICKS = (PROJECTIONS - 1) * PROJECTION_STEP_TICKS
MOVING_FROM_MPS = 5e-3
AHEAD_COS = math.cos(math.radians(30))
BEHIND_COS = math.cos(math.radians(150))


class Bounds(NamedTuple):
    min_x: float
    min_y: float
    max_x: float
    max_y: float


class Contact(NamedTuple):
    """The car's tick, or NEVER, and the box that it touched."""

    tick: int
    box: Box


@register_jitable
def bearing_cos(work: Row, contact: Contact) -> float:
    """Of the angle between the car's heading and the line from its rear axle to the other's centre."""
    tick = contact.tick
    dx, dy = contact.box.x - work.x[tick], contact.box.y - work.y[tick]
    return (dx * work.cos[tick] + dy * work.sin[tick]) / norm(dx, dy)


@register_jitable
def overlaps(a: Row, b: Row) -> bool:
    return (a.min_x <= b.max_x) & (b.min_x <= a.max_x) & (a.min_y <= b.max_y) & (b.min_y <= a.max_y)


@register_jitable
def bound_ego(ticks: int, work: Row) -> Bounds:
    """Fill the bounds in `work`, and return those of the whole rollout."""
    frames = _frame_count(ticks)
    for tick in range(frames * TICKS_PER_FRAME):
        work.min_x[tick], work.min_y[tick], work.max_x[tick], work.max_y[tick] = (
            math.inf,
            math.inf,
            -math.inf,
            -math.inf,
        )
    for projection in range(PROJECTIONS):
        ahead = projection * PROJECTION_STEP_TICKS
        for tick in range(ticks + 1):
            box, met = _projected(work, tick, ahead), tick + ahead
            reach_x, reach_y = reach(box)
            work.min_x[met], work.max_x[met] = (
                min(work.min_x[met], box.x - reach_x),
                max(work.max_x[met], box.x + reach_x),
            )
            work.min_y[met], work.max_y[met] = (
                min(work.min_y[met], box.y - reach_y),
                max(work.max_y[met], box.y + reach_y),
            )
    whole = tick_bounds(work, 0)
    for frame in range(frames):
        bounds = tick_bounds(work, frame * TICKS_PER_FRAME)
        for step in range(1, TICKS_PER_FRAME):
            bounds = _union(bounds, tick_bounds(work, frame * TICKS_PER_FRAME + step))
        work.frame_min_x[frame], work.frame_min_y[frame], work.frame_max_x[frame], work.frame_max_y[frame] = bounds
        whole = _union(whole, bounds)
    return whole


@register_jitable
def first_contacts(situation: Situation, track: Row, ticks: int, work: Row) -> tuple[Contact, Contact]:
    """The first contact of the car as driven, and the first of its projections."""
    scene, sightings = situation.scene, situation.sightings
    driven = projected = Contact(NEVER, Box(0.0, 0.0, 1.0, 0.0, 0.0, 0.0))
    start = track.first_sighting
    end = start if track.is_seen_once else sightings[start].next
    for frame in range(
        track.first_tick // TICKS_PER_FRAME, min(track.last_tick // TICKS_PER_FRAME + 1, _frame_count(ticks))
    ):
        bounds = Bounds(
            work.frame_min_x[frame], work.frame_min_y[frame], work.frame_max_x[frame], work.frame_max_y[frame]
        )
        if not overlaps(track, bounds):
            continue
        first, last = frame * TICKS_PER_FRAME, min((frame + 1) * TICKS_PER_FRAME - 1, track.last_tick)
        if first > projected.tick + LONGEST_PROJECTION_TICKS and (driven.tick != NEVER or first > ticks):
            break
        while start != end and tick_of(scene, sightings[end]) <= min(first, track.last_tick - 1):
            start, end = end, sightings[end].next
        motion = motion_between(scene, sightings[start], sightings[end])
        if not overlaps(
            _union(_track_bounds(scene, track, motion, first), _track_bounds(scene, track, motion, last)), bounds
        ):
            continue
        for tick in range(first, last + 1):
            if overlaps(_track_bounds(scene, track, motion, tick), tick_bounds(work, tick)):
                box = box_at(scene, motion, sightings[track.first_sighting], tick)
                if tick <= min(ticks, driven.tick) and boxes_touch(ego_box(work, tick), box):
                    driven = Contact(tick, box)
                projected = _earlier_projection(projected, box, tick, ticks, work)
    return driven, projected


@register_jitable
def _earlier_projection(contact: Contact, box: Box, met: int, ticks: int, work: Row) -> Contact:
    """`contact`, unless a projection from an earlier tick touches `box`, the track at tick `met`."""
    for projection in range(PROJECTIONS):
        ahead = projection * PROJECTION_STEP_TICKS
        tick = met - ahead
        is_earlier = 0 <= tick <= ticks and tick < contact.tick
        if is_earlier and work.speed[tick] >= MOVING_FROM_MPS and boxes_touch(_projected(work, tick, ahead), box):
            contact = Contact(tick, box)
    return contact


@register_jitable
def _projected(work: Row, tick: int, ahead: int) -> Box:
    box, travel = ego_box(work, tick), work.speed[tick] * (ahead * TICK_S)
    return Box(box.x + travel * box.cos, box.y + travel * box.sin, box.cos, box.sin, box.half_length, box.half_width)


@register_jitable
def _frame_count(ticks: int) -> int:
    return (ticks + LONGEST_PROJECTION_TICKS) // TICKS_PER_FRAME + 1


@register_jitable
def tick_bounds(work: Row, tick: int) -> Bounds:
    return Bounds(work.min_x[tick], work.min_y[tick], work.max_x[tick], work.max_y[tick])


@register_jitable
def _track_bounds(scene: Row, track: Row, motion: Motion, tick: int) -> Bounds:
    x, y = center_at(scene, motion, tick)
    return Bounds(x - track.reach_x, y - track.reach_y, x + track.reach_x, y + track.reach_y)


@register_jitable
def _union(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(min(a.min_x, b.min_x), min(a.min_y, b.min_y), max(a.max_x, b.max_x), max(a.max_y, b.max_y))
