"""Comfort: whether the rollout's filtered accelerations, jerks and yaw motion stay within nuPlan's bounds."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import norm
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.filters import YAW_WINDOW, Filters

MIN_ACCELERATION_MPS2 = -4.05
MAX_ACCELERATION_MPS2 = 2.40
MAX_LATERAL_ACCELERATION_MPS2 = 4.89
MAX_LONGITUDINAL_JERK_MPS3 = 4.13
MAX_JERK_MPS3 = 8.37
MAX_YAW_RATE_RADPS = 0.95
MAX_YAW_ACCELERATION_RADPS2 = 1.93


@register_jitable
def is_comfortable(scene: Row, filters: Filters, work: Row) -> bool:
    return (
        _accelerates_gently(scene, filters, work)
        and _jerks_gently(scene, filters, work)
        and _yaws_gently(filters, work)
    )


@register_jitable
def acceleration_size(scene: Row, work: Row, tick: int) -> float:
    return abs(work.acceleration[tick]) if tick else norm(scene.acceleration_x, scene.acceleration_y)


@register_jitable
def _accelerates_gently(scene: Row, filters: Filters, work: Row) -> bool:
    trend = filters.trend
    constant = linear = square = 0.0
    for tick in range(trend.shape[1]):
        constant += trend[0, tick] * work.acceleration[tick]
        linear += trend[1, tick] * work.acceleration[tick]
        square += trend[2, tick] * work.acceleration[tick]
    is_gentle = True
    for tick in range(trend.shape[1]):
        acceleration = constant + tick * (linear + tick * square)
        is_gentle &= (acceleration > MIN_ACCELERATION_MPS2) & (acceleration < MAX_ACCELERATION_MPS2)
    # The bicycle has no lateral acceleration, so only the logged one at the start is filtered, and it peaks there.
    return is_gentle and abs(trend[0, 0] * scene.acceleration_y) < MAX_LATERAL_ACCELERATION_MPS2


@register_jitable
def _jerks_gently(scene: Row, filters: Filters, work: Row) -> bool:
    jerk = filters.jerk
    first = last = first_of_size = last_of_size = 0.0
    for tick in range(jerk.shape[1]):
        acceleration, size = work.acceleration[tick], acceleration_size(scene, work, tick)
        first, last = first + jerk[0, tick] * acceleration, last + jerk[1, tick] * acceleration
        first_of_size, last_of_size = first_of_size + jerk[0, tick] * size, last_of_size + jerk[1, tick] * size
    return (
        max(abs(first), abs(last)) < MAX_LONGITUDINAL_JERK_MPS3
        and max(abs(first_of_size), abs(last_of_size)) < MAX_JERK_MPS3
    )


@register_jitable
def _yaws_gently(filters: Filters, work: Row) -> bool:
    last_window, middle = filters.trend.shape[1] - YAW_WINDOW, YAW_WINDOW // 2
    is_gentle = True
    for first in range(last_window + 1):
        is_gentle &= _yaws_gently_at(filters, work, first, middle)
    for place in range(middle):
        is_gentle &= _yaws_gently_at(filters, work, 0, place) & _yaws_gently_at(
            filters, work, last_window, middle + 1 + place
        )
    return is_gentle


@register_jitable
def _yaws_gently_at(filters: Filters, work: Row, first: int, place: int) -> bool:
    rate = acceleration = 0.0
    for offset in range(YAW_WINDOW):
        rate += filters.yaw_rate[place, offset] * work.heading[first + offset]
        acceleration += filters.yaw_acceleration[place, offset] * work.heading[first + offset]
    return (abs(rate) < MAX_YAW_RATE_RADPS) & (abs(acceleration) < MAX_YAW_ACCELERATION_RADPS2)
