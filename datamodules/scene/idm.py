"""The Intelligent Driver Model of following a leader."""

import math
from typing import NamedTuple

from numba.extending import register_jitable


class Driver(NamedTuple):
    """The defaults are PDM-Closed's."""

    min_gap_m: float = 1.0
    headway_s: float = 1.5
    max_acceleration_mps2: float = 1.5
    max_deceleration_mps2: float = 3.0
    exponent: int = 10


@register_jitable
def idm_acceleration(driver: Driver, speed: float, target_speed: float, gap: float, leader_speed: float) -> float:
    braking = 2 * math.sqrt(driver.max_acceleration_mps2 * driver.max_deceleration_mps2)
    wanted_gap = driver.min_gap_m + speed * driver.headway_s + speed * (speed - leader_speed) / braking
    crowding = wanted_gap / max(gap, driver.min_gap_m)
    acceleration = driver.max_acceleration_mps2 * (1 - (speed / target_speed) ** driver.exponent - crowding * crowding)
    return min(max(acceleration, -driver.max_deceleration_mps2), driver.max_acceleration_mps2)
