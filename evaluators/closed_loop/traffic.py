"""Moves the other road users by one tick. Each follows its logged drive, on a clock of its own that reacting slows."""

import math

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, boxes_touch, norm, to_local, wrap_angle
from drivegen.datamodules.scene.idm import Driver, idm_acceleration
from drivegen.datamodules.scene.log import FRAME_S, FUTURE_FRAMES, Kind
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.scene.vehicle import TICK_S, footprint
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.closed_loop.state import Fleet, present_rows
from drivegen.evaluators.pdms.situation import Situation
from drivegen.evaluators.pdms.traffic import box_of, tick_of

VEHICLE = Kind.VEHICLE.value
# nuPlan's reactive agents.
DRIVER = Driver(min_gap_m=1.0, headway_s=1.5, max_acceleration_mps2=1.0, max_deceleration_mps2=2.0, exponent=4)
LOOKAHEAD_M, LOOKAHEAD_STEP_M = 60.0, 3.0
# A vehicle that the log has standing waits as long as it did there.
STANDING_BELOW_MPS = 0.1


@register_jitable
def place_actors(situation: Situation, fleet: Fleet, run: Row) -> None:
    """Fill `fleet.now`. A track is interpolated across missed frames, unless they last longer than a plan does."""
    sightings, car, run.present = situation.sightings, situation.scene, 0
    for number in range(run.first_actor, run.stop_actor):
        actor = fleet.actors[number]
        start = sightings[actor.sighting]
        while start.next != NO_ROW and tick_of(car, sightings[start.next]) <= actor.clock:
            actor.sighting = start.next
            start = sightings[actor.sighting]
        end = sightings[start.next] if _leads_on(sightings, start) else start
        if actor.clock < tick_of(car, start) or actor.clock > tick_of(car, end):
            continue
        share = (actor.clock - tick_of(car, start)) / max(tick_of(car, end) - tick_of(car, start), 1)
        fleet.now[run.first_actor + run.present] = start
        now = fleet.now[run.first_actor + run.present]
        now.x, now.y = start.x + share * (end.x - start.x), start.y + share * (end.y - start.y)
        now.heading = start.heading + share * wrap_angle(end.heading - start.heading)
        now.velocity_x = actor.rate * (start.velocity_x + share * (end.velocity_x - start.velocity_x))
        now.velocity_y = actor.rate * (start.velocity_y + share * (end.velocity_y - start.velocity_y))
        now.frame, now.next = car.frame, number
        run.present += 1


@register_jitable
def move_actors(situation: Situation, fleet: Fleet, run: Row, is_reactive: bool) -> None:
    present = fleet.now[present_rows(run)]
    for index in range(len(present) if is_reactive else 0):
        if present[index].kind == VEHICLE:
            actor = fleet.actors[present[index].next]
            actor.rate = _rate(situation, present, index, actor)
    for number in range(run.first_actor, run.stop_actor):
        fleet.actors[number].clock += fleet.actors[number].rate


@register_jitable
def _leads_on(sightings: Table, start: Row) -> bool:
    return start.next != NO_ROW and sightings[start.next].frame - start.frame <= FUTURE_FRAMES


@register_jitable
def _rate(situation: Situation, present: Table, index: int, actor: Row) -> float:
    """The share of its logged speed that IDM allows a vehicle."""
    start = situation.sightings[actor.sighting]
    if not _leads_on(situation.sightings, start):
        return 1.0
    end = situation.sightings[start.next]
    logged = norm(end.x - start.x, end.y - start.y) / ((end.frame - start.frame) * FRAME_S)
    if logged < STANDING_BELOW_MPS:
        return 1.0
    gap, leader_speed = _leader(situation, present, index, start.next)
    if gap == math.inf and actor.rate == 1:
        return 1.0
    speed = actor.rate * logged
    acceleration = idm_acceleration(DRIVER, speed, math.inf, gap, leader_speed)
    # Within its least gap IDM brakes no harder, and a car would creep on.
    acceleration = acceleration if gap > DRIVER.min_gap_m else -DRIVER.max_deceleration_mps2
    return min(max(speed + acceleration * TICK_S, 0.0) / logged, 1.0)


@register_jitable
def _leader(situation: Situation, present: Table, index: int, row: int) -> tuple[float, float]:
    """The gap to the first thing on the vehicle's logged path from the sighting `row` on, and its speed that way."""
    car, own, sightings = situation.scene, box_of(present[index]), situation.sightings
    ego, x, y, driven = footprint(car.x, car.y, car.cos, car.sin), own.x, own.y, 0.0
    gap, speed = math.inf, 0.0
    while gap == math.inf and driven < LOOKAHEAD_M and row != NO_ROW:
        point = sightings[row]
        row = point.next if _leads_on(sightings, point) else NO_ROW
        length = norm(point.x - x, point.y - y)
        if length < (LOOKAHEAD_STEP_M if row != NO_ROW else 1e-3):
            continue
        cos, sin, nose = (point.x - x) / length, (point.y - y) / length, own.half_length / 2
        strip = Box(
            (x + point.x) / 2 + nose * cos, (y + point.y) / 2 + nose * sin, cos, sin, length / 2 + nose, own.half_width
        )
        # How far along the path the strip's middle is from the vehicle's front.
        middle = driven + length / 2 + nose - own.half_length
        to_ego = _gap_on(strip, middle, ego)
        if to_ego < gap:
            gap, speed = to_ego, car.velocity_x * (car.cos * cos + car.sin * sin)
        for number in range(len(present)):
            other = present[number]
            reach = strip.half_length + own.half_width + other.length
            is_near = number != index and abs(other.x - strip.x) < reach and abs(other.y - strip.y) < reach
            to_other = _gap_on(strip, middle, box_of(other)) if is_near else math.inf
            if to_other < gap:
                gap, speed = to_other, other.velocity_x * cos + other.velocity_y * sin
        x, y, driven = point.x, point.y, driven + length
    return gap, speed


@register_jitable
def _gap_on(strip: Box, middle: float, box: Box) -> float:
    """Along the path. What is off the strip, or alongside the vehicle, is not in its way."""
    ahead = middle + to_local(strip, box.x, box.y)[0]
    if ahead <= 0 or not boxes_touch(strip, box):
        return math.inf
    cos, sin = abs(strip.cos * box.cos + strip.sin * box.sin), abs(strip.cos * box.sin - strip.sin * box.cos)
    return ahead - box.half_length * cos - box.half_width * sin
