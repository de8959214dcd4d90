"""Two-frame comfort, of v2: a planner's rollouts from consecutive frames move alike while they overlap."""

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.evaluators.pdms.filters import filter_matrix, filters_for, taps_of
from drivegen.evaluators.pdms.score import State
from drivegen.evaluators.pdms.situation import HORIZON_TICKS

MAX_GAP_S = 0.55
# Of the root mean square of the difference between the two.
MAX_ACCELERATION_MPS2 = 0.7
MAX_JERK_MPS3 = 0.5
MAX_YAW_RATE_RADPS = 0.1
MAX_YAW_ACCELERATION_RADPS2 = 0.1


def two_frame_comfort(dataset: Dataset, numbers: np.ndarray, rollouts: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """[N] or [N, K], for one run or K over the scenes `numbers`. NaN without a valid plan for the frame before."""
    logs, times_us = _moments(dataset, numbers)
    order = np.lexsort([times_us, logs])
    earlier, later = order[:-1], order[1:]
    gaps_s = (times_us[later] - times_us[earlier]) / 1e6
    shifts = np.where((logs[earlier] == logs[later]) & (gaps_s <= MAX_GAP_S), np.round(gaps_s / TICK_S), 0).astype(int)
    comfort = np.full(valid.shape, np.nan)
    for shift in np.unique(shifts[shifts > 0]):
        before, now = earlier[shifts == shift], later[shifts == shift]
        is_alike = _is_small(rollouts[now][..., :-shift, :] - rollouts[before][..., shift:, :])
        comfort[now] = np.where(valid[before], is_alike, np.nan)
    return np.where(valid, comfort, 0.0)


def _moments(dataset: Dataset, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places, tables = dataset.places[numbers], dataset.logs.tables
    starts = dataset.logs.starts[places["log"]]
    frames = tables.scenes["frame"][starts["scenes"] + places["row"]]
    return places["log"], tables.frames["time_us"][starts["frames"] + frames]


def _is_small(differences: np.ndarray) -> np.ndarray:
    """The filters are linear, so they run on the difference; and they take derivatives of the heading in any frame."""
    filters, count = filters_for(HORIZON_TICKS), differences.shape[-2]
    sizes, headings = differences[..., State.ACCELERATION_SIZE], differences[..., State.HEADING]
    smooth = sizes @ filter_matrix(filters.smoothing, count).T
    # Unlike comfort, this takes the yaw's acceleration from a parabola.
    yaw_acceleration = taps_of(len(filters.yaw_rate), order=2, derivative=2)
    checks = [
        (smooth, MAX_ACCELERATION_MPS2),
        (smooth @ filter_matrix(filters.short_jerk, count).T, MAX_JERK_MPS3),
        (headings @ filter_matrix(filters.yaw_rate, count).T, MAX_YAW_RATE_RADPS),
        (headings @ filter_matrix(yaw_acceleration, count).T, MAX_YAW_ACCELERATION_RADPS2),
    ]
    return np.all([np.sqrt(np.square(values).mean(axis=-1)) <= most for values, most in checks], axis=0)
