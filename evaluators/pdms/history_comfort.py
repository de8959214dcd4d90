"""History comfort, of v2: comfort's bounds on the logged 1.5 s and the rollout together, under shorter filters."""

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import norm
from drivegen.datamodules.scene.log import HISTORY_FRAMES, Scene
from drivegen.datamodules.scene.vehicle import AXLE_TO_CENTER_M, TICK_S
from drivegen.datamodules.tables import Row, Table, table
from drivegen.evaluators.pdms.comfort import (
    MAX_ACCELERATION_MPS2,
    MAX_JERK_MPS3,
    MAX_LATERAL_ACCELERATION_MPS2,
    MAX_LONGITUDINAL_JERK_MPS3,
    MAX_YAW_ACCELERATION_RADPS2,
    MAX_YAW_RATE_RADPS,
    MIN_ACCELERATION_MPS2,
    acceleration_size,
)
from drivegen.evaluators.pdms.filters import Filters, window_at
from drivegen.evaluators.pdms.situation import MAX_PAST_TICKS, PAST

TICK_US = round(TICK_S * 1e6)


def past_of(scene: Scene) -> Table:
    """The logged states at 10 Hz by their timestamps, from three frames back. The devkit drops the last tick."""
    frames = scene.log.frames[max(scene.frame - HISTORY_FRAMES + 1, 0) : scene.frame + 1]
    frames = frames[frames["has_pose"]]
    times = frames["time_us"] - scene.ego.time_us
    ticks = np.arange(times[0], 0, TICK_US)[:-1][-MAX_PAST_TICKS:] if len(frames) else np.zeros(0)
    if not len(ticks):
        return np.zeros(0, PAST)
    headings = np.unwrap(frames["heading"])
    x, y, heading = (np.interp(ticks, times, each) for each in (*frames["acceleration"].T, headings - headings[-1]))
    return table(PAST, len(ticks), acceleration_x=x, acceleration_y=y, heading=heading)


@register_jitable
def is_comfortable_since(past: Table, scene: Row, filters: Filters, ticks: int, work: Row) -> bool:
    return (
        _is_gentle_lengthwise(past, filters, ticks, work)
        and _is_gentle_in_size(past, scene, filters, ticks, work)
        and _is_gentle_sideways(past, scene, filters, ticks, work)
        and _yaws_gently(past, filters, ticks, work)
    )


@register_jitable
def _is_gentle_lengthwise(past: Table, filters: Filters, ticks: int, work: Row) -> bool:
    """At the car's centre. As in the devkit, yaw adds to it lengthwise alone, and the logged states have none."""
    now, count = len(past), len(past) + ticks + 1
    for tick in range(now):
        work.signal[tick] = past[tick].acceleration_x
    for tick in range(ticks + 1):
        rate, before = work.yaw_rate[tick], work.yaw_rate[max(tick - 1, 0)]
        work.signal[now + tick] = work.acceleration[tick] + AXLE_TO_CENTER_M * (rate * rate + (rate - before) / TICK_S)
    _filter(filters.smoothing, work.signal, count, work.filtered)
    return _lie_between(work.filtered, count, MIN_ACCELERATION_MPS2, MAX_ACCELERATION_MPS2) and _stays_below(
        filters.short_jerk, work.filtered, count, MAX_LONGITUDINAL_JERK_MPS3, work.signal
    )


@register_jitable
def _is_gentle_in_size(past: Table, scene: Row, filters: Filters, ticks: int, work: Row) -> bool:
    now, count = len(past), len(past) + ticks + 1
    for tick in range(now):
        work.signal[tick] = norm(past[tick].acceleration_x, past[tick].acceleration_y)
    for tick in range(ticks + 1):
        work.signal[now + tick] = acceleration_size(scene, work, tick)
    _filter(filters.smoothing, work.signal, count, work.filtered)
    return _stays_below(filters.short_jerk, work.filtered, count, MAX_JERK_MPS3, work.signal)


@register_jitable
def _is_gentle_sideways(past: Table, scene: Row, filters: Filters, ticks: int, work: Row) -> bool:
    """The bicycle has no lateral acceleration, so nothing is left to filter a window after the start."""
    now = len(past)
    count = now + 1 + min(filters.smoothing.shape[1], ticks)
    for tick in range(count):
        work.signal[tick] = past[tick].acceleration_y if tick < now else 0.0
    work.signal[now] = scene.acceleration_y
    return _stays_below(filters.smoothing, work.signal, count, MAX_LATERAL_ACCELERATION_MPS2, work.filtered)


@register_jitable
def _yaws_gently(past: Table, filters: Filters, ticks: int, work: Row) -> bool:
    now, count = len(past), len(past) + ticks + 1
    for tick in range(count):
        work.signal[tick] = past[tick].heading if tick < now else work.heading[tick - now]
    return _stays_below(filters.yaw_rate, work.signal, count, MAX_YAW_RATE_RADPS, work.filtered) and _stays_below(
        filters.yaw_acceleration, work.signal, count, MAX_YAW_ACCELERATION_RADPS2, work.filtered
    )


@register_jitable
def _stays_below(taps: np.ndarray, signal: np.ndarray, count: int, bound: float, scratch: np.ndarray) -> bool:
    _filter(taps, signal, count, scratch)
    return _lie_between(scratch, count, -bound, bound)


@register_jitable
def _filter(taps: np.ndarray, signal: np.ndarray, count: int, out: np.ndarray) -> None:
    for tick in range(count):
        row, first = window_at(taps, tick, count)
        total = 0.0
        for offset in range(taps.shape[1]):
            # Unsigned, so that Numba does not check for indices that count from the end.
            total += taps[np.uint64(row), offset] * signal[np.uint64(first + offset)]
        out[tick] = total


@register_jitable
def _lie_between(values: np.ndarray, count: int, least: float, most: float) -> bool:
    is_within = True
    for tick in range(count):
        is_within &= (values[tick] > least) & (values[tick] < most)
    return is_within
