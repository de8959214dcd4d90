"""A pinhole camera on the ego vehicle. Its axes are x right, y down, z forward."""

from typing import NamedTuple, Self

import numpy as np

# The camera's axes as columns, in the ego frame, when it looks straight ahead.
_LOOKING_AHEAD = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


class Camera(NamedTuple):
    intrinsics: np.ndarray  # fx, fy, cx, cy in pixels; the centre of the first pixel is (0, 0)
    rotation: np.ndarray  # [3, 3], from the camera's frame to the ego's
    translation: np.ndarray  # [3], in the ego frame
    distortion: np.ndarray = np.zeros(5)  # OpenCV's k1, k2, p1, p2, k3

    @classmethod
    def level(cls, width: int, height: int, field_of_view: float, translation: np.ndarray, yaw: float = 0.0) -> Self:
        """An ideal camera with square pixels."""
        focal, cos, sin = width / 2 / np.tan(field_of_view / 2), np.cos(yaw), np.sin(yaw)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        return cls(np.array([focal, focal, (width - 1) / 2, (height - 1) / 2]), turn @ _LOOKING_AHEAD, translation)

    @classmethod
    def of(cls, clip: object) -> Self:
        """One scene's, from the fields that a Clip shares with a Camera."""
        return cls(*(np.asarray(getattr(clip, name)) for name in cls._fields))

    def resized(self, scale_x: float, scale_y: float, left: float = 0.0, top: float = 0.0) -> Self:
        """The camera of the image that is cut at (left, top) and then scaled."""
        fx, fy, cx, cy = self.intrinsics
        center = (cx - left + 0.5) * scale_x - 0.5, (cy - top + 0.5) * scale_y - 0.5
        return self._replace(intrinsics=np.array([fx * scale_x, fy * scale_y, *center]))

    def from_ego(self, points: np.ndarray) -> np.ndarray:
        """Points [..., 3] of the ego frame, in the camera's."""
        return (points - self.translation) @ self.rotation

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels [..., 2] of points in the camera's frame, which must be in front of it."""
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        k1, k2, p1, p2, k3 = self.distortion
        # The polynomial folds back outside the image, so there it is held.
        radius = np.minimum(x * x + y * y, 1.0)
        scale = 1 + radius * (k1 + radius * (k2 + radius * k3))
        x, y = (
            x * scale + 2 * p1 * x * y + p2 * (radius + 2 * x * x),
            y * scale + p1 * (radius + 2 * y * y) + 2 * p2 * x * y,
        )
        return np.stack([x, y], axis=-1) * self.intrinsics[:2] + self.intrinsics[2:]
