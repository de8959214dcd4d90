"""Other road users at 10 Hz: a scene's index into the log's sightings, and the motion between two of them."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.geometry import Box, boxes_touch, cos_sin, norm, reach, to_local, wrap_angle
from drivegen.datamodules.scene.log import FUTURE_TICKS, TICKS_PER_FRAME, Kind
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M, HALF_LENGTH_M, footprint
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.pdms.situation import TRACK

LAST_AGENT_KIND = Kind.EGO.value
# Covers the rounding of bounds to float32.
BOUNDS_MARGIN_M = 0.01


class Motion(NamedTuple):
    """A track from a sighting at `tick` to the next: its centre in the ego frame, its map heading, and their rates."""

    tick: int
    x: float
    y: float
    heading: float
    x_per_tick: float
    y_per_tick: float
    heading_per_tick: float


@register_jitable
def tick_of(scene: Row, sighting: Row) -> int:
    return (sighting.frame - scene.frame) * TICKS_PER_FRAME


@register_jitable
def motion_between(scene: Row, start: Row, end: Row) -> Motion:
    x, y = to_local(scene, start.x, start.y)
    end_x, end_y = to_local(scene, end.x, end.y)
    rate = 1 / max((end.frame - start.frame) * TICKS_PER_FRAME, 1)
    turn = wrap_angle(end.heading - start.heading)
    return Motion(tick_of(scene, start), x, y, start.heading, (end_x - x) * rate, (end_y - y) * rate, turn * rate)


@register_jitable
def center_at(scene: Row, motion: Motion, tick: int) -> tuple[float, float]:
    elapsed = _elapsed(scene, motion, tick)
    return motion.x + elapsed * motion.x_per_tick, motion.y + elapsed * motion.y_per_tick


@register_jitable
def box_at(scene: Row, motion: Motion, first_sighting: Row, tick: int) -> Box:
    """In the ego frame. A track keeps the size of its first sighting."""
    x, y = center_at(scene, motion, tick)
    cos, sin = cos_sin(motion.heading + _elapsed(scene, motion, tick) * motion.heading_per_tick)
    local_cos, local_sin = scene.cos * cos + scene.sin * sin, scene.cos * sin - scene.sin * cos
    return Box(x, y, local_cos, local_sin, first_sighting.length * 0.5, first_sighting.width * 0.5)


@register_jitable
def _elapsed(scene: Row, motion: Motion, tick: int) -> int:
    return (tick if scene.hold_ticks == 1 else tick - tick % scene.hold_ticks) - motion.tick


def index_tracks(scene: Row, sightings: Table, first: int, stop: int) -> Table:
    """The TRACK rows of a scene whose frames hold `sightings[first:stop]`, nearest first."""
    tracks = np.zeros(stop - first, TRACK)
    return tracks[: _fill_tracks(scene, sightings, first, stop, tracks)]


def untouched_at_start(scene: Row, sightings: Table, tracks: Table) -> Table:
    """`tracks` without those that touch the car at the first tick, which v2 drops."""
    car, is_kept = footprint(0.0, 0.0, 1.0, 0.0), np.ones(len(tracks), bool)
    for row in np.flatnonzero((tracks["first_tick"] == 0) & (tracks["gap"] <= AXLE_TO_CENTER_M + HALF_LENGTH_M)):
        first = sightings[tracks[row].first_sighting]
        is_kept[row] = not boxes_touch(car, box_at(scene, motion_between(scene, first, first), first, 0))
    return tracks.take(np.flatnonzero(is_kept))


@register_jitable
def fill_tracks(scene: Row, sightings: Table, first: int, stop: int, tracks: Table) -> int:
    """`index_tracks`, into rows that are there already. Returns how many it filled."""
    is_indexed, count = np.zeros(stop - first, np.bool_), 0
    for row in range(first, stop):
        if not is_indexed[row - first]:
            last = row
            while sightings[last].next != NO_ROW and sightings[last].next < stop:
                last = sightings[last].next
                is_indexed[last - first] = True
            _describe(scene, sightings, row, last, tracks[count])
            count += 1
    unordered = tracks[:count].copy()
    for row, source in enumerate(np.argsort(unordered["gap"], kind="mergesort")):
        tracks[row] = unordered[source]
    return count


_fill_tracks = allocating_kernel(fill_tracks)


@register_jitable
def _describe(scene: Row, sightings: Table, first: int, last: int, track: Row) -> None:
    track.first_sighting, track.is_seen_once = first, first == last
    # A track that is seen once stays throughout.
    track.first_tick = 0 if first == last else tick_of(scene, sightings[first])
    track.last_tick = FUTURE_TICKS if first == last else tick_of(scene, sightings[last])
    min_x = min_y = math.inf
    max_x = max_y = -math.inf
    reach_x = reach_y = turn = 0.0
    row, before = first, first
    while True:
        motion = motion_between(scene, sightings[row], sightings[row])
        box = box_at(scene, motion, sightings[first], motion.tick)
        min_x, min_y, max_x, max_y = min(min_x, box.x), min(min_y, box.y), max(max_x, box.x), max(max_y, box.y)
        reach_x, reach_y = max(reach_x, reach(box)[0]), max(reach_y, reach(box)[1])
        turn = max(turn, abs(wrap_angle(sightings[row].heading - sightings[before].heading)))
        if row == last:
            break
        row, before = sightings[row].next, row
    # Between sightings a box is turned from the nearer one by at most half the turn.
    radius = norm(box.half_length, box.half_width)
    track.reach_x = min(reach_x + radius * turn / 2, radius) + BOUNDS_MARGIN_M
    track.reach_y = min(reach_y + radius * turn / 2, radius) + BOUNDS_MARGIN_M
    track.min_x, track.max_x = min_x - track.reach_x, max_x + track.reach_x
    track.min_y, track.max_y = min_y - track.reach_y, max_y + track.reach_y
    track.gap = max(track.min_x, -track.max_x, track.min_y, -track.max_y)


@register_jitable
def box_of(sighting: Row) -> Box:
    cos, sin = cos_sin(sighting.heading)
    return Box(sighting.x, sighting.y, cos, sin, sighting.length * 0.5, sighting.width * 0.5)
