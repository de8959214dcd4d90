"""Where the car really goes when an LQR controller tracks a plan."""

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import cos_sin, norm, wrap_angle
from drivegen.datamodules.scene.log import TICKS_PER_FRAME
from drivegen.datamodules.scene.vehicle import TICK_S, WHEEL_BASE_M, VehicleState, advance
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.filters import Filters

LOOKAHEAD_TICKS = 10
# Costs beside a cost of 1 on each command.
SPEED_COST = 10.0
LATERAL_COST = 1.0
HEADING_COST = 10.0
CURVATURE_RATE_PENALTY = 1e-2
FIRST_CURVATURE_PENALTY = 1e-10
STOPPING_SPEED_MPS = 0.2
STOPPING_GAIN_PER_S = 0.5


@register_jitable
def roll_out(scene: Row, filters: Filters, plan: np.ndarray, work: Row) -> None:
    """Fill the plan and the rollout in `work`."""
    ticks = len(filters.speed_fit)
    fit_plan(filters, plan, work)
    state = VehicleState(0.0, 0.0, 0.0, scene.velocity_x, scene.acceleration_x, 0.0)
    for tick in range(ticks + 1):
        work.x[tick], work.y[tick], work.heading[tick] = state.x, state.y, state.heading
        work.cos[tick], work.sin[tick] = cos_sin(state.heading)
        work.speed[tick], work.acceleration[tick] = abs(state.speed), state.acceleration
        acceleration, steering_rate = commands(state, tick, work)
        state = advance(state, acceleration, steering_rate)
        work.yaw_rate[tick] = (state.heading - work.heading[tick]) * (1 / TICK_S)
    work.speed[0] = norm(scene.velocity_x, scene.velocity_y)


@register_jitable
def fit_plan(filters: Filters, plan: np.ndarray, work: Row) -> None:
    """Fill what `commands` tracks."""
    _resample(plan, len(filters.speed_fit), work)
    _fit_speeds(filters.speed_fit, work)
    _fit_curvatures(len(filters.speed_fit), work)


@register_jitable
def _resample(plan: np.ndarray, ticks: int, work: Row) -> None:
    """A plan has a pose a frame, or a pose a tick, or (PDM-Closed's) those and a start of its own."""
    x = y = heading = 0.0
    first = 1 if len(plan) > ticks else 0
    if first:
        x, y, heading = plan[0, 0], plan[0, 1], wrap_angle(plan[0, 2])
    work.plan_x[0], work.plan_y[0], work.plan_heading[0] = x, y, heading
    stride = 1 if len(plan) >= ticks else TICKS_PER_FRAME
    for pose in range(len(plan) - first):
        dx, dy, turn = plan[first + pose, 0] - x, plan[first + pose, 1] - y, wrap_angle(plan[first + pose, 2] - heading)
        for step in range(1, TICKS_PER_FRAME + 1):
            # At 10 Hz, the next pose overwrites all but the first step.
            tick, share = pose * stride + step, step * (1 / stride)
            work.plan_x[tick], work.plan_y[tick] = x + share * dx, y + share * dy
            work.plan_heading[tick] = heading + share * turn
        x, y, heading = x + dx, y + dy, heading + turn
    for tick in range(ticks + 1):
        work.plan_cos[tick], work.plan_sin[tick] = cos_sin(work.plan_heading[tick])


@register_jitable
def _fit_speeds(speed_fit: np.ndarray, work: Row) -> None:
    ticks = len(speed_fit)
    for tick in range(ticks):
        dx, dy = work.plan_x[tick + 1] - work.plan_x[tick], work.plan_y[tick + 1] - work.plan_y[tick]
        work.plan_travel[tick] = dx * work.plan_cos[tick] + dy * work.plan_sin[tick]
    for tick in range(speed_fit.shape[1]):
        work.plan_speed[tick] = 0.0
    # A frame's rows at a time, to save passes over the result.
    for first in range(0, ticks, TICKS_PER_FRAME):
        for tick in range(speed_fit.shape[1]):
            speed = work.plan_speed[tick]
            for row in range(TICKS_PER_FRAME):
                speed += speed_fit[first + row, tick] * work.plan_travel[first + row]
            work.plan_speed[tick] = speed
    for tick in range(ticks, ticks + LOOKAHEAD_TICKS + 1):
        work.plan_speed[tick] = work.plan_speed[ticks - 1]


@register_jitable
def _fit_curvatures(ticks: int, work: Row) -> None:
    """Least squares of the turn in each tick, with a penalty on changes of curvature: a tridiagonal system.

    `excess` is a pivot less the coupling to the next tick. Carrying it avoids cancellation when the plan stands still.
    """
    coupling = CURVATURE_RATE_PENALTY / TICK_S**2
    excess, right_side = FIRST_CURVATURE_PENALTY, 0.0
    for tick in range(ticks):
        travel = work.plan_speed[tick] * TICK_S
        excess += travel * travel
        right_side += travel * (work.plan_heading[tick + 1] - work.plan_heading[tick])
        inverse = 1 / (excess + (coupling if tick < ticks - 1 else 0.0))
        work.pivot[tick], work.plan_curvature[tick] = coupling * inverse, right_side * inverse
        excess, right_side = excess * work.pivot[tick], right_side * work.pivot[tick]
    for tick in range(ticks - 2, -1, -1):
        work.plan_curvature[tick] += work.pivot[tick] * work.plan_curvature[tick + 1]
    for tick in range(ticks, ticks + LOOKAHEAD_TICKS):
        work.plan_curvature[tick] = work.plan_curvature[ticks - 1]


@register_jitable
def commands(state: VehicleState, tick: int, work: Row) -> tuple[float, float]:
    """The acceleration and steering rate that, held for a second, leave the least cost."""
    target_speed = work.plan_speed[tick + LOOKAHEAD_TICKS]
    if target_speed <= STOPPING_SPEED_MPS and state.speed <= STOPPING_SPEED_MPS:
        return STOPPING_GAIN_PER_S * (target_speed - state.speed), 0.0
    lookahead_s = LOOKAHEAD_TICKS * TICK_S
    acceleration = lookahead_s * SPEED_COST / (lookahead_s**2 * SPEED_COST + 1) * (target_speed - state.speed)

    # The linearised errors after that second, and what a unit of steering rate adds to each.
    dx, dy = state.x - work.plan_x[tick], state.y - work.plan_y[tick]
    lateral = dy * work.plan_cos[tick] - dx * work.plan_sin[tick]
    heading = wrap_angle(state.heading - work.plan_heading[tick])
    lateral_gain = heading_gain = 0.0
    for ahead in range(LOOKAHEAD_TICKS):
        travel = state.speed * TICK_S + acceleration * (ahead * TICK_S**2)
        lateral += travel * heading
        heading += travel * (state.steering * (1 / WHEEL_BASE_M) - work.plan_curvature[tick + ahead])
        lateral_gain += travel * heading_gain
        heading_gain += travel * (ahead * TICK_S / WHEEL_BASE_M)
    slope = LATERAL_COST * lateral_gain * lateral + HEADING_COST * heading_gain * wrap_angle(heading)
    return acceleration, slope * (-1 / (LATERAL_COST * lateral_gain**2 + HEADING_COST * heading_gain**2 + 1))
