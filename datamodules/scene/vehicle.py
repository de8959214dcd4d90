"""The ego vehicle, nuPlan's Chrysler Pacifica, as a kinematic bicycle."""

import math
from typing import NamedTuple

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import Box, cos_sin

TICK_S = 0.1

HALF_LENGTH_M = 2.588
HALF_WIDTH_M = 1.1485
AXLE_TO_CENTER_M = 1.461
WHEEL_BASE_M = 3.089
MAX_STEERING_RAD = math.pi / 3
ACCELERATION_LAG_S = 0.2
STEERING_LAG_S = 0.05


class VehicleState(NamedTuple):
    """At the rear axle."""

    x: float
    y: float
    heading: float
    speed: float
    acceleration: float
    steering: float


@register_jitable
def footprint(x: float, y: float, cos: float, sin: float) -> Box:
    """The car's outline when its rear axle is at (x, y)."""
    return Box(x + AXLE_TO_CENTER_M * cos, y + AXLE_TO_CENTER_M * sin, cos, sin, HALF_LENGTH_M, HALF_WIDTH_M)


@register_jitable
def advance(state: VehicleState, acceleration_command: float, steering_rate_command: float) -> VehicleState:
    """One Euler step of a tick. Both commands act through a first-order lag."""
    cos, sin = cos_sin(state.heading)
    steering_cos, steering_sin = cos_sin(state.steering)
    travel = state.speed * TICK_S
    acceleration_change = TICK_S / (TICK_S + ACCELERATION_LAG_S) * (acceleration_command - state.acceleration)
    acceleration = state.acceleration + acceleration_change
    steering = state.steering + TICK_S / (TICK_S + STEERING_LAG_S) * TICK_S * steering_rate_command
    return VehicleState(
        state.x + travel * cos,
        state.y + travel * sin,
        state.heading + travel * steering_sin / (steering_cos * WHEEL_BASE_M),
        state.speed + acceleration * TICK_S,
        acceleration,
        min(max(steering, -MAX_STEERING_RAD), MAX_STEERING_RAD),
    )
