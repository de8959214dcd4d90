"""One tick of every scene: the car tracks its plan with the scorer's own controller, and the traffic moves."""

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.geometry import cos_sin
from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.scene.vehicle import TICK_S, VehicleState, advance, footprint
from drivegen.datamodules.tables import Row, Table
from drivegen.evaluators.closed_loop.hazards import note_hazards
from drivegen.evaluators.closed_loop.state import Fleet
from drivegen.evaluators.closed_loop.traffic import move_actors, place_actors
from drivegen.evaluators.pdms.filters import Filters
from drivegen.evaluators.pdms.rollout import commands, fit_plan
from drivegen.evaluators.pdms.score import is_valid_plan
from drivegen.evaluators.pdms.situation import Situation, World, views_at


@kernel
def take_plans(filters: Filters, runs: Table, works: Table, plans: np.ndarray, tick: int) -> None:
    for index, run in enumerate(runs):
        if tick < run.ticks:
            run.is_valid &= is_valid_plan(plans[index])
            if not run.is_valid:
                plans[index] = 0
            fit_plan(filters, plans[index], works[index])
            run.plan_tick, run.x, run.y, run.heading = tick, 0.0, 0.0, 0.0


@kernel
def arrive(world: World, fleet: Fleet, tick: int, is_tracking: bool, is_reactive: bool) -> None:
    """Bring each scene to `tick`. Unless the car `is_tracking` a plan, its trace has that tick already."""
    for index, run in enumerate(fleet.runs):
        if tick > run.ticks:
            continue
        situation, trace = Situation(fleet.cars[index], *views_at(world, world.places[run.number])), fleet.trace[index]
        if is_tracking:
            _track(run, fleet.works[index], trace, tick)
        if tick:
            move_actors(situation, fleet, run, is_reactive)
        car, now = situation.scene, trace[tick]
        car.x, car.y = now.x, now.y
        car.cos, car.sin = cos_sin(now.heading)
        car.velocity_x, car.velocity_y = now.velocity_x, now.velocity_y
        car.acceleration_x, car.acceleration_y = now.acceleration_x, now.acceleration_y
        center = footprint(car.x, car.y, car.cos, car.sin)
        car.start_distance = distance_along(situation.legs, situation.road.points, center.x, center.y)
        place_actors(situation, fleet, run)
        note_hazards(situation, fleet, run, fleet.works[index], now)


@register_jitable
def _track(run: Row, work: Row, trace: Table, tick: int) -> None:
    origin, before, now = trace[run.plan_tick], trace[tick - 1], trace[tick]
    state = VehicleState(run.x, run.y, run.heading, before.velocity_x, before.acceleration_x, run.steering)
    acceleration, steering_rate = commands(state, tick - 1 - run.plan_tick, work)
    state = advance(state, acceleration, steering_rate)
    run.x, run.y, run.heading, run.steering = state.x, state.y, state.heading, state.steering
    cos, sin = cos_sin(origin.heading)
    now.x, now.y = origin.x + cos * state.x - sin * state.y, origin.y + sin * state.x + cos * state.y
    now.heading, now.velocity_x, now.acceleration_x = origin.heading + state.heading, state.speed, state.acceleration
    # The bicycle has none of its own, but planners have learnt from logs that do.
    now.acceleration_y = state.speed * (now.heading - before.heading) / TICK_S
