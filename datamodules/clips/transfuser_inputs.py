"""The LiDAR histogram and the training targets, as the devkit builds them for TransFuser."""

import cv2
import numpy as np
import shapely

from drivegen.datamodules.clips.polygon_fill import fill_polygon
from drivegen.datamodules.clips.settings import LidarSettings
from drivegen.datamodules.rendering.outlines import MapIndex, box_corners
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.scene.map_building import LANES, centerline_of
from drivegen.datamodules.scene.poses import points_to_local
from drivegen.datamodules.scene.road_map import Area
from drivegen.datamodules.tables import Table

MIN_HEIGHT_M, MAX_HEIGHT_M = 0.2, 100.0
MAX_POINTS_PER_PIXEL = 5
MAX_AGENTS = 30
# Classes of the bird's-eye target, each drawn over the ones before. 0 is background.
AREA_CLASSES = {1: (Area.LANE, Area.INTERSECTION), 2: (Area.WALKWAY,)}
CENTERLINE_CLASS = 3
BOX_CLASSES = {
    4: (Kind.CZONE_SIGN, Kind.BARRIER, Kind.TRAFFIC_CONE, Kind.GENERIC_OBJECT),
    5: (Kind.VEHICLE,),
    6: (Kind.PEDESTRIAN,),
}


def lidar_histogram(points: np.ndarray, settings: LidarSettings) -> np.ndarray:
    """Counts of points above the ground, with x along rows and y along columns."""
    x, y, z = points.T
    kept = (z > MIN_HEIGHT_M) & (z < MAX_HEIGHT_M) & (np.abs(x) <= settings.range_m) & (np.abs(y) <= settings.range_m)
    size = 2 * settings.half_pixels
    row, column = (
        np.minimum(np.floor(values[kept].astype(float) * settings.pixels_per_m).astype(int) + size // 2, size - 1)
        for values in (x, y)
    )
    return (
        np.bincount(row * size + column, minlength=size * size)
        .clip(max=MAX_POINTS_PER_PIXEL)
        .astype(np.uint8)
        .reshape(size, size)
    )


def agent_targets(boxes: Table, settings: LidarSettings) -> dict[str, np.ndarray]:
    in_range = np.maximum(np.abs(boxes["x"]), np.abs(boxes["y"])) <= settings.range_m
    vehicles = boxes[in_range & (boxes["kind"] == Kind.VEHICLE)]
    states = np.stack([vehicles[name] for name in ("x", "y", "heading", "length", "width")], axis=-1).astype(np.float32)
    nearest = states[np.argsort(np.linalg.norm(states[:, :2], axis=-1), kind="stable")[:MAX_AGENTS]]
    return {
        "agents": np.pad(nearest, [(0, MAX_AGENTS - len(nearest)), (0, 0)]),
        "agents_valid": np.arange(MAX_AGENTS) < len(nearest),
    }


def bev_target(index: MapIndex, pose: np.ndarray, boxes: Table, settings: LidarSettings) -> np.ndarray:
    """Classes ahead of the rear axle, with x along rows and y along columns."""
    half = settings.half_pixels
    # Drawn lying down, as the devkit draws it: OpenCV's pixels depend on which way a line runs.
    canvas = np.zeros((2 * half, half), np.uint8)

    def pixels(local: np.ndarray) -> np.ndarray:
        return (local * settings.pixels_per_m + [0, half]).astype(np.int32)

    def from_map(points: np.ndarray) -> np.ndarray:
        return pixels(points_to_local(pose, points))

    # The devkit's square lies along the map's axes, so a corner of the picture can miss an area.
    nearby = index.areas_touching(pose[0], pose[1], settings.range_m)
    kinds = index.road.areas["kind"][nearby]
    for label, wanted in AREA_CLASSES.items():
        for ring in shapely.get_exterior_ring(shapely.get_parts(index.polygons[nearby[np.isin(kinds, wanted)]])):
            fill_polygon(canvas, from_map(shapely.get_coordinates(ring)), label)
    lines = [from_map(centerline_of(index.road, lane)) for lane in nearby[np.isin(kinds, LANES)]]
    cv2.polylines(canvas, [line for line in lines if len(line)], False, CENTERLINE_CLASS, 2)
    for label, box_kinds in BOX_CLASSES.items():
        for corners in pixels(box_corners(boxes[np.isin(boxes["kind"], box_kinds)])):
            fill_polygon(canvas, corners, label)
    return np.ascontiguousarray(canvas.T)
