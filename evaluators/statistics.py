"""95% intervals."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95
# The standard deviations to either side of a normal mean that hold as much.
DEVIATIONS = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100


class Estimate(NamedTuple):
    """NaN where there is none."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __format__(self, spec: str) -> str:
        interval = "" if math.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})"
        return "none" if math.isnan(self.mean) else f"{self.mean:{spec}}{interval}"


def estimate_columns(names: Iterable[str]) -> list[str]:
    """A table's header for these Estimates, laid end to end."""
    return [name + part for name in names for part in ("", "_low", "_high")]


def estimate_over_drives(values: np.ndarray, drives: np.ndarray) -> Estimate:
    """Of the scenes that have a value."""
    if np.isnan(values).all():
        return Estimate()
    return Estimate(float(np.nanmean(values)), *intervals_where_known(values[:, None], drives)[:, 0].tolist())


def interval_over_drives(values: np.ndarray, drives: ArrayLike) -> np.ndarray | None:
    """The percentile bootstrap interval [2, columns] of the means of `values` [scenes, columns].

    Scenes of one drive are alike, so whole drives are resampled. One drive gives no interval.
    """
    names, drive_of_scene, scenes = np.unique(np.asarray(drives), return_inverse=True, return_counts=True)
    if len(names) < 2:
        return None
    sums = np.zeros((len(names), values.shape[1]))
    np.add.at(sums, drive_of_scene, values)
    random, means = np.random.default_rng(0), []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        drawn = random.integers(len(names), size=(RESAMPLES_AT_ONCE, len(names)))
        weights = np.array([np.bincount(row, minlength=len(names)) for row in drawn], float)
        means.append(weights @ sums / (weights @ scenes)[:, None])
    return percentile_interval(np.concatenate(means))


def percentile_interval(resampled: np.ndarray) -> np.ndarray:
    return np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)


def intervals_where_known(values: np.ndarray, drives: np.ndarray) -> np.ndarray:
    """`interval_over_drives` on the scenes where a column is not NaN, and NaN where that gives none."""
    known, intervals = ~np.isnan(values.T), np.full((2, values.shape[1]), np.nan)
    for scenes in {column.tobytes(): column for column in known}.values():
        columns = (scenes == known).all(axis=1)
        if (found := interval_over_drives(values[scenes][:, columns], drives[scenes])) is not None:
            intervals[:, columns] = found
    return intervals


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The interval of a rate over independent trials. SciPy's would cost a second to import."""
    z = DEVIATIONS
    middle = (successes + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return max(middle - half, 0.0), min(middle + half, 1.0)
