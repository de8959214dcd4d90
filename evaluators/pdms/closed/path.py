"""A line that a proposal follows, and the corridor that the car sweeps along it."""

from typing import NamedTuple

import numpy as np
import shapely
from numba.extending import register_jitable
from shapely.ops import substring

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.scene.map_building import distances
from drivegen.datamodules.scene.polyline import LEG, POINT, distance_along
from drivegen.datamodules.scene.vehicle import HALF_WIDTH_M
from drivegen.datamodules.tables import Table

# The devkit reads no path nearer to its start than this.
MIN_DISTANCE_M = 1e-5


class Path(NamedTuple):
    legs: Table  # one
    points: Table
    headings: np.ndarray  # unwrapped


def shifted_path(poses: np.ndarray, left_m: float) -> Path:
    """Through `poses`, each moved to its own left."""
    headings = np.unwrap(poses[:, 2])
    line = poses[:, :2] + left_m * np.column_stack([-np.sin(headings), np.cos(headings)])
    along = distances(line)
    legs = np.array([(0, len(line), 0.0, np.diff(along).max())], LEG)
    return Path(legs, np.column_stack([line, along]).view(POINT)[:, 0], headings)


def corridor(path: Path, start_m: float, stop_m: float) -> shapely.Geometry:
    """As wide as the car. It is GEOS's buffer, as in the devkit, whose approximations decide who leads."""
    points = path.points.view(np.float64).reshape(-1, 3)
    start_m, stop_m = np.clip([start_m, stop_m], 0, points[-1, 2])
    within = points[(points[:, 2] >= start_m) & (points[:, 2] <= stop_m), :2]
    line = (
        shapely.linestrings(within)
        if len(within) > 1
        else substring(shapely.linestrings(points[:, :2]), start_m, stop_m)
    )
    return shapely.buffer(line, HALF_WIDTH_M, quad_segs=16, cap_style="square")


@kernel
def project(legs: Table, points: Table, x: float, y: float) -> float:
    """`distance_along`, for callers in Python."""
    return distance_along(legs, points, x, y)


@register_jitable
def pose_at(path: Path, distance: float) -> tuple[float, float, float]:
    points = path.points
    distance = min(max(distance, MIN_DISTANCE_M), points[-1].distance)
    low, high = 0, len(points) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if points[middle].distance < distance else (low, middle)
    a, b = points[low], points[high]
    share = (distance - a.distance) / (b.distance - a.distance)
    return (
        a.x + share * (b.x - a.x),
        a.y + share * (b.y - a.y),
        path.headings[low] + share * (path.headings[high] - path.headings[low]),
    )
