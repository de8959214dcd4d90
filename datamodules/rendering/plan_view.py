"""A picture of the road from above, in a scene's ego frame, that is read from the poses of a clip."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from drivegen.datamodules.images import FRACTION_BITS
from drivegen.datamodules.scene.poses import Poses, origin_of


class PlanView(NamedTuple):
    radius_m: int
    pixels_per_m: int

    @property
    def side(self) -> int:
        return 2 * self.radius_m * self.pixels_per_m

    def stroke(self, picture: np.ndarray, road: np.ndarray, color: tuple[int, ...], pixels: int = 1) -> None:
        """`road` has each segment's two ends."""
        ends = np.round((road.reshape(-1, 2, 2) + self.radius_m) * (self.pixels_per_m << FRACTION_BITS))
        cv2.polylines(picture, list(ends.astype(np.int32)), False, color, pixels, shift=FRACTION_BITS)

    def read(
        self, picture: np.ndarray, points: np.ndarray, poses: Poses, beyond: tuple[int, ...] = (0, 0, 0)
    ) -> Iterator[np.ndarray]:
        """For each pose, the picture's values at `points` [rows, columns, 2] of that pose's frame."""
        points = points.astype(np.float32)
        for x, y, cos, sin in zip(*origin_of(poses), strict=True):
            to_plan = np.array([[cos, -sin, x + self.radius_m], [sin, cos, y + self.radius_m]]) * self.pixels_per_m
            yield cv2.remap(picture, cv2.transform(points, to_plan), None, cv2.INTER_LINEAR, borderValue=beyond)
