"""Drives the town's vehicles along their paths. Vehicle 0 is the expert, and events wait for it to come near."""

import math

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel
from drivegen.datamodules.scene.geometry import norm
from drivegen.datamodules.scene.idm import Driver, idm_acceleration
from drivegen.datamodules.scene.road_map import NO_ROW
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.tables import Row, Table, row_type

PATH_STEP_M = 0.5
# `speed` is the most that the bends here and ahead allow. A closed `gate` is a line to stop at.
WAYPOINT = row_type(x="f8", y="f8", heading="f8", speed="f8", gate="i4")
# `nose` and `tail` count from the point that follows the path.
VEHICLE = row_type(distance="f8", top_speed="f8", nose="f8", tail="f8", first_waypoint="i4", stop_waypoint="i4")
# Closed from `closes_s` to `opens_s` after its event begins.
GATE = row_type(closes_s="f8", opens_s="f8", event="i4")
# Begins when the expert has driven `distance`, or is held up after driving `waiting_distance`.
EVENT = row_type(distance="f8", waiting_distance="f8", began_s="f8")

DRIVER = Driver(min_gap_m=2.5, headway_s=1.1, max_acceleration_mps2=1.9, max_deceleration_mps2=3.4, exponent=8)
MAX_JERK_MPS3 = 4.0
HELD_UP_BELOW_MPS = 2.0
LOOKAHEAD_M = 60.0
IN_THE_WAY_M = 2.0
# Vehicles wait until the expert is this near, well out of its sight.
AWAKE_WITHIN_M = 130.0
NOT_YET_S = 1e9


@allocating_kernel
def drive(waypoints: Table, vehicles: Table, gates: Table, events: Table, ticks: int) -> np.ndarray:
    """[tick, vehicle, (x, y, heading, speed)], NaN while a vehicle is not about. Fills in when the events began."""
    states = np.full((ticks, len(vehicles), 4), np.nan)
    speeds, accelerations = np.full(len(vehicles), np.nan), np.zeros(len(vehicles))
    for tick in range(ticks):
        now = states[tick]
        for index, vehicle in enumerate(vehicles):
            row = vehicle.first_waypoint + int(vehicle.distance / PATH_STEP_M)
            if row < vehicle.stop_waypoint - 1:
                a, b, share = waypoints[row], waypoints[row + 1], vehicle.distance / PATH_STEP_M % 1
                is_near = index == 0 or norm(a.x - now[0, 0], a.y - now[0, 1]) < AWAKE_WITHIN_M
                if is_near and math.isnan(speeds[index]):
                    speeds[index] = 0.7 * min(vehicle.top_speed, a.speed)
                if not math.isnan(speeds[index]):
                    now[index, 0], now[index, 1] = a.x + share * (b.x - a.x), a.y + share * (b.y - a.y)
                    now[index, 2], now[index, 3] = a.heading + share * (b.heading - a.heading), speeds[index]
        for event in events:
            needed = event.waiting_distance if speeds[0] < HELD_UP_BELOW_MPS else event.distance
            if vehicles[0].distance >= needed:
                event.began_s = min(event.began_s, tick * TICK_S)
        for index, vehicle in enumerate(vehicles):
            if not math.isnan(now[index, 0]):
                wanted = _acceleration(
                    waypoints,
                    vehicles,
                    index,
                    now,
                    _gap_to_gate(waypoints, vehicle, speeds[index], gates, events, tick * TICK_S),
                )
                most = MAX_JERK_MPS3 * TICK_S
                accelerations[index] += min(max(wanted - accelerations[index], -most), most)
                accelerations[index] = max(accelerations[index], -speeds[index] / TICK_S)
                vehicle.distance += (speeds[index] + accelerations[index] * TICK_S / 2) * TICK_S
                speeds[index] += accelerations[index] * TICK_S
    return states


@register_jitable
def _gap_to_gate(waypoints: Table, vehicle: Row, speed: float, gates: Table, events: Table, time_s: float) -> float:
    """To the next closed gate that the vehicle can still stop at."""
    nose = vehicle.distance + vehicle.nose
    first = vehicle.first_waypoint + math.ceil(
        (nose + speed * speed / (3 * DRIVER.max_deceleration_mps2)) / PATH_STEP_M
    )
    for row in range(first, min(first + int(LOOKAHEAD_M / PATH_STEP_M), vehicle.stop_waypoint)):
        if waypoints[row].gate != NO_ROW:
            gate = gates[waypoints[row].gate]
            if gate.closes_s <= time_s - events[gate.event].began_s < gate.opens_s:
                return (row - vehicle.first_waypoint) * PATH_STEP_M - nose
    return math.inf


@register_jitable
def _acceleration(waypoints: Table, vehicles: Table, index: int, now: np.ndarray, gate_gap: float) -> float:
    vehicle, speed = vehicles[index], now[index, 3]
    first = vehicle.first_waypoint + int(vehicle.distance / PATH_STEP_M)
    stop = min(first + int(LOOKAHEAD_M / PATH_STEP_M), vehicle.stop_waypoint)
    # A second ahead too, since the model follows its target with a lag.
    target = min(
        vehicle.top_speed, waypoints[first].speed, waypoints[min(first + int(speed / PATH_STEP_M), stop - 1)].speed
    )
    acceleration = idm_acceleration(DRIVER, speed, target, gate_gap, 0.0)
    for other in range(len(vehicles)):
        if other != index and norm(now[other, 0] - now[index, 0], now[other, 1] - now[index, 1]) < LOOKAHEAD_M:
            for row in range(first + int(vehicle.nose / PATH_STEP_M), stop, 2):
                point = waypoints[row]
                if norm(now[other, 0] - point.x, now[other, 1] - point.y) < IN_THE_WAY_M:
                    gap = (row - first) * PATH_STEP_M + IN_THE_WAY_M / 2 - vehicle.nose - vehicles[other].tail
                    along = max(now[other, 3] * math.cos(now[other, 2] - point.heading), 0.0)
                    acceleration = min(acceleration, idm_acceleration(DRIVER, speed, target, gap, along))
                    break
    return acceleration
