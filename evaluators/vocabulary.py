"""Plan vocabularies, [K, poses, 3]: read from a file, or clustered from logged drives."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, check_number, reading
from drivegen.datamodules.scene.log import Scene
from drivegen.evaluators.plan_shapes import are_valid, check_vocabulary_shape

MAX_PLANS = 65_536
MAX_ROUNDS = 30
DISTANCES_AT_ONCE = 1 << 22


def load_vocabulary(path: Path) -> np.ndarray:
    with reading(path, "a vocabulary", "Give an .npy file of plans, such as [8192, 40, 3] at 10 Hz."):
        # Mapped, so that a file of any size is refused at once.
        plans: np.ndarray = np.lib.format.open_memmap(path, "r")
        if plans.dtype.kind not in "fiu":
            raise ValueError("it does not hold numbers")
    try:
        check_vocabulary_shape(plans.shape)
        check_number("the number of plans", len(plans), 1, MAX_PLANS)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    plans = np.array(plans, np.promote_types(plans.dtype, np.float32).newbyteorder("="), order="C")
    if not (valid := are_valid(plans)).all():
        raise InputError(f"{path}: plan {valid.argmin()} has NaN, or a value beyond 1e6. Remove such plans.")
    return plans


def cluster_vocabulary(scenes: Iterable[Scene], size: int, poses: int = 8, setting: str = "size") -> np.ndarray:
    """The k-means of the logged drives' positions, at 2 Hz. The same scenes always give the same plans."""
    check_number(setting, size, 1, MAX_PLANS, whole=True)
    futures = [future for scene in scenes if len(future := scene.future[:poses]) == poses]
    drives = np.reshape(futures, (-1, poses, 3))
    # A U-turn's headings must not be averaged across their jump.
    drives[..., 2] = np.unwrap(drives[..., 2])
    points = drives[..., :2].reshape(len(drives), 2 * poses)
    if (distinct := len(np.unique(points.round(3), axis=0))) < size:
        raise InputError(
            f"{setting} is {size}, but the scenes have only {distinct} different drives to cluster. "
            "Lower it, or give a vocabulary's file."
        )
    plans, members = drives[_spread_out(points, size)], None
    for _ in range(MAX_ROUNDS):
        before, members = members, _nearest(points, plans[..., :2].reshape(size, -1))
        if np.array_equal(before, members):  # type: ignore[arg-type]
            break
        sums, counts = np.zeros_like(plans), np.bincount(members, minlength=size)
        np.add.at(sums, members, drives)
        plans[counts > 0] = sums[counts > 0] / counts[counts > 0, None, None]
    return plans.astype(np.float32)


def _spread_out(points: np.ndarray, count: int) -> list[int]:
    """k-means++, which gives rare turns a plan of their own. SciPy's measures every centre anew for each one added."""
    random, lengths = np.random.default_rng(0), np.square(points).sum(axis=1)
    chosen, nearest = [int(random.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, lengths - 2 * (points @ points[chosen[-1]]) + lengths[chosen[-1]])
        totals = np.cumsum(np.maximum(nearest, 0))
        chosen.append(int(np.searchsorted(totals, random.random() * totals[-1])))
    return chosen


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    from scipy.cluster.vq import vq

    pieces = np.array_split(points, -(-len(points) * len(centres) // DISTANCES_AT_ONCE))
    return np.concatenate([vq(piece, centres)[0] for piece in pieces])
