"""Where scenery is likely, as the camera would see it: strips of haze that stand beside the road.

In 128 pixels, all the ground beyond 30 m lies in four rows. What shows a far bend is the houses and trees along it.
"""

from typing import Any

import cv2
import numpy as np

from drivegen.datamodules.rendering.plan_view import PlanView
from drivegen.datamodules.rendering.sketch import SCALE, pixel_rays
from drivegen.datamodules.scene.camera import Camera

REACH_M, PLAN = 112, PlanView(radius_m=128, pixels_per_m=2)
BEARINGS = 160
# A strip for each channel, in metres: from and to how far from the road, and how high. Trees, low houses and tall ones.
NEAR_M, FAR_M, TOP_M = np.array([(2.5, 6, 6), (7, 18, 7), (7, 18, 15)], np.float32).T
# How far one sees into a strip.
SIGHT_M = 16


def sketch_roadside(rig: Any, layout: Any, size: tuple[int, ...]) -> np.ndarray:
    """[frames, *size, 3], how much of each pixel each strip hides, from one scene's fields of a Batch."""
    if not (rig.calibrated and layout.road_valid.any()):
        return np.zeros((len(rig.poses), *size, 3), np.uint8)
    camera, strips = Camera.of(rig), _strips(layout.road[layout.road_valid])
    rays = pixel_rays(camera, size).reshape(size[0], SCALE, size[1], SCALE, 3).mean(axis=(1, 3))
    bearings, slopes = np.arctan2(rays[..., 1], rays[..., 0]), rays[..., 2] / np.hypot(rays[..., 0], rays[..., 1])
    # The haze is summed along a fan of level rays. A pixel reads that sum where its ray meets the top or the ground.
    fan = np.linspace(bearings.min(), bearings.max(), BEARINGS)
    points = camera.translation[:2] + np.arange(REACH_M)[:, None, None] * np.column_stack([np.cos(fan), np.sin(fan)])
    columns, eye = np.interp(bearings, fan, np.arange(BEARINGS)), camera.translation[2] - layout.ground_z
    reaches = (np.where(slopes > 0, top - eye, eye) / np.maximum(np.abs(slopes), 1e-6) for top in TOP_M)
    places = [np.dstack([columns, reach.clip(0, REACH_M - 1)]).astype(np.float32) for reach in reaches]
    frames = []
    for met in PLAN.read(strips, points, rig.poses):
        hidden = cv2.split(255 * (1 - np.exp(met.cumsum(axis=0) / -SIGHT_M)))
        frames.append(
            cv2.merge([cv2.remap(each, at, None, cv2.INTER_LINEAR) for each, at in zip(hidden, places, strict=True)])
        )
    return np.stack(frames).round().astype(np.uint8)


def _strips(road: np.ndarray) -> np.ndarray:
    """From above, 1 within each strip."""
    plan = np.ones((PLAN.side, PLAN.side), np.uint8)
    PLAN.stroke(plan, road, (0,))
    distances = cv2.distanceTransform(plan, cv2.DIST_L2, cv2.DIST_MASK_5)[..., None] / PLAN.pixels_per_m
    return ((distances > NEAR_M) & (distances < FAR_M)).astype(np.float32)
