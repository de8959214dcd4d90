"""A scene's layout as its camera would see it: one flat-coloured video of the road, and one of the boxes.

They show nothing but the layout, for any calibrated camera, and tell a generator where things are.
"""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.rendering.outlines import cuboid_corners
from drivegen.datamodules.rendering.plan_view import PlanView
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.scene.road_map import Mark
from drivegen.datamodules.sources.footage import Lamp

# Drawn at twice the size and averaged down, or thin lines would crawl from frame to frame.
SCALE = 2
PLAN = PlanView(radius_m=80, pixels_per_m=8)
SKY, GRASS, BACKDROP = (160, 190, 235), (85, 115, 55), 128
# In the order of drawing: a mark's width in metres, and its colour.
STROKES = (
    (Mark.ROAD_EDGE, 4.5, (160, 155, 145)),
    (Mark.LANE_CENTER, 4.8, (85, 85, 88)),
    (Mark.ROAD_EDGE, 0.25, (200, 200, 190)),
    (Mark.CROSSWALK_EDGE, 0.4, (170, 200, 230)),
    (Mark.LANE_BOUNDARY, 0.25, (170, 170, 190)),
    (Mark.DASHED_WHITE, 0.25, (170, 170, 190)),
    (Mark.DASHED_YELLOW, 0.25, (190, 150, 70)),
    (Mark.SOLID_WHITE, 0.125, (235, 235, 235)),
    (Mark.SOLID_YELLOW, 0.25, (235, 195, 55)),
    (Mark.STOP_LINE, 0.7, (235, 235, 235)),
)
_COLORS = {
    Kind.VEHICLE: (30, 90, 230),
    Kind.EGO: (30, 90, 230),
    Kind.PEDESTRIAN: (230, 40, 60),
    Kind.BICYCLE: (200, 40, 200),
}
KIND_COLORS = np.array([_COLORS.get(kind, (250, 150, 20)) for kind in Kind], float)
LAMP_COLORS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 90)], float)  # by Lamp
# Added to a box's colour on its front, back, left, right, top and underside.
FACE_TINTS = np.array([(0, 110, 0), (60, 0, 0), (-30, -40, -30), (-30, -40, -30), (60, 70, 25), (0, 0, 0)], float)


def sketch_scene(rig: Any, layout: Any, size: tuple[int, ...]) -> np.ndarray:
    """[2, frames, *size, 3], the road's and the boxes', from one scene's fields of a Batch. Blank without a camera."""
    if not rig.calibrated:
        return np.full((2, len(rig.valid), *size, 3), BACKDROP, np.uint8)
    camera, valid = Camera.of(rig), layout.road_valid
    road = sketch_road(camera, size, rig.poses, layout.road[valid], layout.road_kinds[valid], layout.ground_z)
    users = layout.boxes, KIND_COLORS[layout.box_kinds], layout.box_valid
    lamps = layout.lamps, LAMP_COLORS[layout.lamp_kinds], layout.lamp_kinds != Lamp.NONE
    boxes = (np.concatenate(pair, axis=1) for pair in zip(users, lamps, strict=True))
    return np.stack([road, sketch_boxes(camera, size, *boxes)])


def sketch_road(
    camera: Camera, size: tuple[int, ...], poses: np.ndarray, road: np.ndarray, kinds: np.ndarray, ground_z: float
) -> np.ndarray:
    """[frames, *size, 3], from the ego's `poses`. `road` has each segment's two ends."""
    plan = np.tile(np.full((PLAN.side, 3), GRASS, np.uint8), (PLAN.side, 1, 1))
    for mark, width_m, color in STROKES:
        PLAN.stroke(plan, road[kinds == mark], color, round(width_m * PLAN.pixels_per_m))
    rays = pixel_rays(camera, size)
    is_sky = rays[..., 2] >= -1e-4
    reach = (ground_z - camera.translation[2]) / np.minimum(rays[..., 2:], -1e-4)
    sky = np.full(rays.shape, SKY, np.uint8)
    grounds = PLAN.read(plan, camera.translation[:2] + reach * rays[..., :2], poses, GRASS)
    return np.stack([_halved(cv2.copyTo(sky, is_sky.view(np.uint8), ground)) for ground in grounds])


def sketch_boxes(
    camera: Camera, size: tuple[int, ...], boxes: np.ndarray, colors: np.ndarray, valid: np.ndarray
) -> np.ndarray:
    """[frames, height, width, 3], of `boxes` [frames, n, 7], each in its own frame's ego frame, and their RGB."""
    rays, (frames, _) = pixel_rays(camera, size), np.nonzero(valid)
    boxes, colors = boxes[valid].astype(float), colors[valid]
    corners = camera.from_ego(cuboid_corners(boxes))
    is_ahead = corners[..., 2] > 0.05
    # A corner behind the camera is put far out at the side where it lies.
    corners[..., 2] = np.maximum(corners[..., 2], 0.05)
    pixels = camera.resized(SCALE, SCALE).project(corners)
    bounds = np.hstack([pixels.min(axis=1) - SCALE, pixels.max(axis=1) + 2 * SCALE])
    bounds = (bounds.clip(0, rays.shape[1::-1] * 2) * is_ahead.any(axis=1, keepdims=True)).astype(np.int64)
    pictures = []
    for frame in range(len(valid)):
        picture, depths = np.full(rays.shape, BACKDROP, np.uint8), np.full(rays.shape[:2], np.inf)
        rows = frames == frame
        _draw_boxes(
            rays, camera.translation.astype(float), boxes[rows], bounds[rows], colors[rows], FACE_TINTS, depths, picture
        )
        pictures.append(_halved(picture))
    return np.stack(pictures)


def _halved(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=1 / SCALE, fy=1 / SCALE, interpolation=cv2.INTER_AREA)


def pixel_rays(camera: Camera, size: tuple[int, ...]) -> np.ndarray:
    """Each pixel's direction in the ego frame, at SCALE times the size."""
    lens = camera.resized(SCALE, SCALE)
    return _rays_of(
        *(tuple(np.ravel(each).tolist()) for each in (lens.intrinsics, lens.distortion, lens.rotation)), size
    )


@lru_cache(maxsize=8)
def _rays_of(
    intrinsics: tuple[float, ...], distortion: tuple[float, ...], rotation: tuple[float, ...], size: tuple[int, ...]
) -> np.ndarray:
    fx, fy, cx, cy = intrinsics
    pixels = np.indices((size[0] * SCALE, size[1] * SCALE), float)[::-1].transpose(1, 2, 0)
    flat = cv2.undistortPoints(
        pixels.reshape(-1, 1, 2), np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(distortion)
    )
    return np.dstack([flat.reshape(pixels.shape), np.ones(pixels.shape[:2])]) @ np.reshape(rotation, (3, 3)).T


@kernel
def _draw_boxes(
    rays: np.ndarray,
    eye: np.ndarray,
    boxes: np.ndarray,
    bounds: np.ndarray,
    colors: np.ndarray,
    tints: np.ndarray,
    depths: np.ndarray,
    picture: np.ndarray,
) -> None:
    for index in range(len(boxes)):
        x, y, z, length, width, height, heading = boxes[index]
        x, y, z, cos, sin = x - eye[0], y - eye[1], z - eye[2], math.cos(heading), math.sin(heading)
        for row in range(bounds[index, 1], bounds[index, 3]):
            for column in range(bounds[index, 0], bounds[index, 2]):
                dx, dy, dz = rays[row, column]
                ends = _slab(x * cos + y * sin, length, dx * cos + dy * sin, 0)
                sides = _slab(y * cos - x * sin, width, dy * cos - dx * sin, 2)
                levels = _slab(z, height, dz, 4)
                near, _, face = ends if ends[0] > sides[0] else sides
                if levels[0] > near:
                    near, _, face = levels
                if 0 < near < min(ends[1], sides[1], levels[1], depths[row, column]):
                    # Darker towards the ground, so that a pixel also says how high on the box it is.
                    depths[row, column], shade = near, 0.65 + 0.7 * (near * dz - z) / height
                    for channel in range(3):
                        picture[row, column, channel] = min(
                            max(shade * (colors[index, channel] + tints[face, channel]), 0), 255
                        )


@register_jitable
def _slab(center: float, size: float, rate: float, first_face: int) -> tuple[float, float, int]:
    """Where a ray enters and leaves the space between two faces, and by which of them it enters."""
    a, b = (center - size / 2) / rate, (center + size / 2) / rate
    return min(a, b), max(a, b), first_face + (rate > 0)
