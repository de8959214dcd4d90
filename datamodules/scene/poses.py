"""Whole arrays of (x, y, heading), moved between frames."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from drivegen.datamodules.scene.geometry import from_local, to_local
from drivegen.datamodules.tables import Table

type Poses = Float[np.ndarray, "... 3"]


class Origin(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    cos: np.ndarray
    sin: np.ndarray


def origin_of(poses: Poses) -> Origin:
    return Origin(poses[..., 0], poses[..., 1], np.cos(poses[..., 2]), np.sin(poses[..., 2]))


def wrap_angles(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def poses_of(rows: Table) -> Poses:
    """The poses of rows that have x, y and heading."""
    return np.stack([rows["x"], rows["y"], rows["heading"]], axis=-1)


def poses_to_local(origin: Poses, poses: Poses) -> Poses:
    x, y = to_local(origin_of(origin), poses[..., 0], poses[..., 1])
    return np.stack([x, y, wrap_angles(poses[..., 2] - origin[..., 2])], axis=-1)


def points_to_local(origin: Poses, points: np.ndarray) -> np.ndarray:
    return np.stack(to_local(origin_of(origin), points[..., 0], points[..., 1]), axis=-1)


def poses_from_local(origin: Poses, poses: Poses) -> Poses:
    x, y = from_local(origin_of(origin), poses[..., 0], poses[..., 1])
    return np.stack([x, y, wrap_angles(poses[..., 2] + origin[..., 2])], axis=-1)
