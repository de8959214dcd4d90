"""The devkit's least-squares fits and Savitzky-Golay filters, as constant matrices for one horizon."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.scene.vehicle import TICK_S

JERK_PENALTY = 1e-4
SMOOTHING_WINDOW = 8
SHORT_JERK_WINDOW = 15
YAW_WINDOW = 5
# Rows are padded with zeros to a multiple of this, so that a vectorised loop over one leaves no slow remainder.
VECTOR_TICKS = 16


class Filters(NamedTuple):
    """T is the horizon in ticks."""

    speed_fit: np.ndarray  # [T, T padded]: row i is what a metre of travel in tick i adds to each tick's speed
    trend: np.ndarray  # [3, T + 1]: a signal's best parabola in the tick, constant term first
    jerk: np.ndarray  # [2, T + 1]: from acceleration, at the first and last tick; in between it is a straight line
    # The rest are taps: see `taps_of`.
    yaw_rate: np.ndarray
    yaw_acceleration: np.ndarray
    smoothing: np.ndarray
    short_jerk: np.ndarray  # v2's


@functools.cache
def filters_for(ticks: int) -> Filters:
    states, smoothing = ticks + 1, taps_of(SMOOTHING_WINDOW, 2, 0)
    return Filters(
        np.ascontiguousarray(np.pad(_speed_fit(ticks).T, [(0, 0), (0, -ticks % VECTOR_TICKS)])),
        np.ascontiguousarray(_polynomial_fit(states, 2)),
        _derivative(states, 2, 1, np.array([0, ticks])) @ filter_matrix(smoothing, states),
        taps_of(YAW_WINDOW, 2, 1),
        taps_of(YAW_WINDOW, 3, 2),
        smoothing,
        taps_of(SHORT_JERK_WINDOW, 2, 1),
    )


def taps_of(window: int, order: int, derivative: int) -> np.ndarray:
    """SciPy's filter as rows of weights on a window: for a signal's first ticks, for its middle, and for its last.

    With an even window, the middle row reads half a tick late.
    """
    return _derivative(window, order, derivative, np.union1d(np.arange(window), [(window - 1) / 2]))


@register_jitable
def window_at(taps: np.ndarray, tick: int, count: int) -> tuple[int, int]:
    """For a tick of a signal `count` long: the row of `taps` to use, and the tick at which their window starts."""
    rows, window = taps.shape
    return max(min(tick, rows // 2), rows - count + tick), min(max(tick - (window - 1) // 2, 0), count - window)


def filter_matrix(taps: np.ndarray, count: int) -> np.ndarray:
    matrix = np.zeros((count, count))
    for tick in range(count):
        row, first = window_at(taps, tick, count)
        matrix[tick, first : first + taps.shape[1]] = taps[row]
    return matrix


def _speed_fit(ticks: int) -> np.ndarray:
    """The unknowns are the first speed and each later tick's acceleration."""
    speeds = np.tri(ticks) * TICK_S
    speeds[:, 0] = 1
    # The devkit means to penalise jerk, but its difference matrix has a +1 in the last row only.
    penalty = -np.eye(ticks - 2, ticks, 1)
    penalty[-1, -1] = 1
    travel = speeds * TICK_S
    return speeds @ np.linalg.solve(travel.T @ travel + JERK_PENALTY * penalty.T @ penalty, travel.T)


def _polynomial_fit(window: int, order: int) -> np.ndarray:
    return np.linalg.pinv(np.vander(np.arange(window, dtype=float), order + 1, increasing=True))


def _derivative(window: int, order: int, derivative: int, places: np.ndarray) -> np.ndarray:
    """A row for each of `places`: the weights that give a derivative there of the polynomial fitted to a window."""
    powers = range(order + 1)
    terms = [math.perm(power, derivative) * places ** float(max(power - derivative, 0)) for power in powers]
    return np.transpose(terms) @ _polynomial_fit(window, order) / TICK_S**derivative
