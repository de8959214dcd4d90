"""Pictures and LiDAR sweeps of a level world, from a sensor at a pose of the map."""

from functools import lru_cache

import cv2
import numpy as np

from drivegen.datamodules.rendering.casting import HIT, Rays, Surface, cast, cast_shadows
from drivegen.datamodules.rendering.ground import (
    POOL_RADIUS_M,
    TILE_RADIUS_M,
    TILE_STEP_M,
    Ground,
    add_pools,
    draw_materials,
)
from drivegen.datamodules.rendering.outlines import MapIndex
from drivegen.datamodules.rendering.shading import Buffers, shade
from drivegen.datamodules.rendering.sky import Sky
from drivegen.datamodules.scene.poses import Poses, origin_of, poses_from_local, poses_of, poses_to_local
from drivegen.datamodules.tables import Table

SIGHT_M = 120.0
SHADOWS_WITHIN_M = 70.0
# Shadows are as long as if the sun stood at least this high.
LOWEST_SUN = 0.08
LAMP_STRENGTH, HEADLIGHT_STRENGTH, HEADLIGHT_POOL_M = 0.75, 0.7, 4.5
STREAKS_PER_PIXEL = 0.002


class Renderer:
    """For one map and one set of looks. `colors` has one for each Material."""

    def __init__(self, index: MapIndex, colors: np.ndarray) -> None:
        self._colors = colors
        self._materials = lru_cache(2)(lambda corner: draw_materials(index, np.array(corner)))

    def picture(self, foot: Poses, rays: Rays, rows: int, solids: Table, sky: Sky) -> tuple[np.ndarray, np.ndarray]:
        """RGB pixels and Labels. `solids` are in the map's frame, and `sky` in the frame of the sensor's `foot`."""
        shape, near = (len(rays.angles), rows), in_reach(foot, solids, SIGHT_M)
        buffers = Buffers(np.empty(shape, HIT), np.empty(shape, HIT), np.zeros(shape, bool))
        cast(rays, near, 1.0, buffers.hits)
        if sky.wetness:
            cast(rays, near, -1.0, buffers.reflections)
        elif sky.sun[2] > 0:
            casters = near.take(np.flatnonzero(np.hypot(near["x"], near["y"]) < SHADOWS_WITHIN_M))
            rise = max(sky.sun[2], LOWEST_SUN)
            cast_shadows(rays, casters, -sky.sun[0] / rise, -sky.sun[1] / rise, buffers.shaded)
        pixels, labels = np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8)
        shade(rays, near, self._ground(foot, solids, sky), sky, buffers, pixels, labels)
        return cv2.transpose(pixels), cv2.transpose(labels)

    def _ground(self, foot: Poses, solids: Table, sky: Sky) -> Ground:
        corner = np.round(foot[:2] / TILE_STEP_M) * TILE_STEP_M - TILE_RADIUS_M
        lamplight = np.zeros((2 * TILE_RADIUS_M,) * 2 if sky.lamps else (0, 0), np.float32)
        if sky.lamps:
            # Lamps lean over the road, which is on their right.
            lamps = poses_from_local(poses_of(solids[solids["surface"] == Surface.LAMP]), np.array([0, -3.5, 0]))
            beams = poses_from_local(poses_of(solids[solids["surface"] == Surface.CAR_BODY]), np.array([7.0, 0, 0]))
            add_pools(lamplight, lamps[:, :2] - corner, float(POOL_RADIUS_M), LAMP_STRENGTH)
            add_pools(lamplight, beams[:, :2] - corner, HEADLIGHT_POOL_M, HEADLIGHT_STRENGTH)
        x, y, cos, sin = map(float, origin_of(foot - [*corner, 0]))
        return Ground(x, y, cos, sin, self._materials(tuple(corner)), lamplight, self._colors)


def in_reach(foot: Poses, solids: Table, radius: float) -> Table:
    """The solids within `radius`, in the frame of `foot`, nearest first so that few pixels are written twice."""
    distances = np.hypot(solids["x"] - foot[0], solids["y"] - foot[1])
    near = solids.take(np.argsort(distances, kind="stable")[: np.count_nonzero(distances < radius)])
    near["x"], near["y"], near["heading"] = poses_to_local(foot, poses_of(near)).T
    return near


def sweep(foot: Poses, rays: Rays, beams: int, solids: Table, range_m: float) -> np.ndarray:
    """The points [n, 3] that rays hit within range, in the frame of `foot`. Directions must be unit vectors."""
    hits = np.empty((len(rays.angles), beams), HIT)
    cast(rays, in_reach(foot, solids, range_m), 1.0, hits)
    slopes = rays.top_slope - np.arange(beams) * rays.slope_step
    reach = np.minimum(hits["t"], np.where(slopes < 0, rays.height / np.maximum(-slopes, 1e-9), np.inf))
    column, beam = np.nonzero(reach < range_m)
    t = reach[column, beam]
    return np.column_stack([rays.directions[column] * t[:, None], rays.height + t * slopes[beam]])


def add_rain(pixels: np.ndarray, sky: Sky, random: np.random.Generator) -> np.ndarray:
    """Streaks of falling drops, as bright as the sky lets them be."""
    height, width = pixels.shape[:2]
    starts = random.uniform(0, (width, height), (round(STREAKS_PER_PIXEL * 256 * 256 * width / height), 1, 2))
    streaks = starts + random.uniform(0.5, 1, (len(starts), 1, 1)) * np.array([[0, 0], [0.012, 0.06]]) * height
    brightness = 255 * min(1.0, 0.25 + 1.2 * np.sqrt(sky.horizon[1]))
    streaked = cv2.polylines(
        pixels.copy(), list(streaks.astype(np.int32)), False, (brightness,) * 3, max(1, height // 256)
    )
    return cv2.addWeighted(pixels, 0.7, streaked, 0.3, 0)
