"""The devkit's least-squares fits and Savitzky-Golay filters, as constant matrices for one horizon."""

import functools
import math
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.scene.vehicle import TICK_S

JERK_PENALTY = 1e-4
SMOOTHING_WINDOW = 8
YAW_WINDOW = 5
# Rows are padded with zeros to a multiple of this, so that a vectorised loop over one leaves no slow remainder.
VECTOR_TICKS = 16


class Filters(NamedTuple):
    """T is the horizon in ticks."""

    speed_fit: np.ndarray  # [T, T padded]: row i is what a metre of travel in tick i adds to each tick's speed
    trend: np.ndarray  # [3, T + 1]: a signal's best parabola in the tick, constant term first
    jerk: np.ndarray  # [2, T + 1]: from acceleration, at the first and last tick; in between it is a straight line
    yaw_rate: np.ndarray  # [5, 5]: from a window of headings, at each place in the window
    yaw_acceleration: np.ndarray


@functools.cache
def filters_for(ticks: int) -> Filters:
    states = ticks + 1
    return Filters(
        np.ascontiguousarray(np.pad(_speed_fit(ticks).T, [(0, 0), (0, -ticks % VECTOR_TICKS)])),
        np.ascontiguousarray(_polynomial_fit(states, 2)),
        _derivative(states, 2, 1, np.array([0, ticks])) @ _smoothing(states),
        _derivative(YAW_WINDOW, 2, 1, np.arange(YAW_WINDOW)),
        _derivative(YAW_WINDOW, 3, 2, np.arange(YAW_WINDOW)),
    )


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


def _smoothing(states: int) -> np.ndarray:
    """SciPy's filter with an even window: away from the ends it reads half a tick late."""
    half = SMOOTHING_WINDOW // 2
    matrix = np.zeros((states, states))
    for tick in range(states):
        first = min(max(tick - half + 1, 0), states - SMOOTHING_WINDOW)
        place = tick - first + 0.5 * (half <= tick < states - half)
        matrix[tick, first : first + SMOOTHING_WINDOW] = _derivative(SMOOTHING_WINDOW, 2, 0, np.array([place]))[0]
    return matrix
