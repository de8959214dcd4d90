"""Draws a layout's boxes and road lines over a clip."""

import cv2
import numpy as np

from drivegen.datamodules.clips.batch import Layout
from drivegen.datamodules.rendering.birds_eye import FRACTION_BITS, KIND_COLORS, OBJECT_COLOR, Color
from drivegen.datamodules.rendering.outlines import cuboid_corners
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.scene.geometry import to_local
from drivegen.datamodules.scene.planner import Clip
from drivegen.datamodules.scene.poses import origin_of
from drivegen.datamodules.scene.road_map import Mark

NEAR_M, FAR_M = 0.5, 60.0
EDGES = np.array(
    [(a + level, (a + 1) % 4 + level) for level in (0, 4) for a in range(4)] + [(a, a + 4) for a in range(4)]
)
LINE_COLORS = {Mark.LANE_CENTER: (60, 230, 140), Mark.ROAD_EDGE: (255, 120, 200)}


def enlarged_frames(clip: Clip, layout: Layout | None, size: tuple[int, int]) -> np.ndarray:
    """One scene's valid frames [n, height, width, 3] at `size` (width, height), with `layout` if it can be placed."""
    video, frames = np.moveaxis(np.asarray(clip.video), 1, -1), []
    camera = Camera.of(clip).resized(size[0] / video.shape[2], size[1] / video.shape[1])
    for frame in np.flatnonzero(clip.valid):
        frames.append(cv2.resize(video[frame], size, interpolation=cv2.INTER_CUBIC))
        if layout is not None and clip.calibrated:
            if clip.pose_valid[frame]:
                _draw_road(frames[-1], camera, np.asarray(clip.poses[frame]), layout)
            boxes, kinds, valid = (
                np.asarray(each[frame]) for each in (layout.boxes, layout.box_kinds, layout.box_valid)
            )
            for kind in np.unique(kinds[valid]):
                edges = cuboid_corners(boxes[valid & (kinds == kind)])[:, EDGES].reshape(-1, 2, 3)
                _draw_lines(frames[-1], camera, edges, KIND_COLORS.get(kind, OBJECT_COLOR))
    return np.stack(frames)


def _draw_road(pixels: np.ndarray, camera: Camera, pose: np.ndarray, layout: Layout) -> None:
    for mark, color in LINE_COLORS.items():
        ends = np.asarray(layout.road[layout.road_valid & (layout.road_kinds == mark)]).reshape(-1, 2, 2)
        x, y = to_local(origin_of(pose), ends[..., 0], ends[..., 1])
        _draw_lines(pixels, camera, np.dstack([x, y, np.full_like(x, layout.ground_z)]), color)


def _draw_lines(pixels: np.ndarray, camera: Camera, ends: np.ndarray, color: Color) -> None:
    """`ends` are [lines, 2, 3] in the ego frame. What is behind the camera is cut off."""
    ends = camera.from_ego(ends)
    ends = ends[(ends[..., 2].max(axis=1) > NEAR_M) & (ends[..., 2].min(axis=1) < FAR_M)]
    towards_other = ends[:, ::-1] - ends
    ends += np.maximum(NEAR_M - ends[..., 2:], 0) / np.maximum(towards_other[..., 2:], 1e-9) * towards_other
    points = (camera.project(ends).clip(-1e5, 1e5) * (1 << FRACTION_BITS)).astype(np.int32)
    cv2.polylines(pixels, list(points), False, color, 1, cv2.LINE_AA, FRACTION_BITS)
