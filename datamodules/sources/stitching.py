"""TransFuser's wide view: cameras cropped, set side by side and scaled."""

from collections.abc import Sequence

import cv2
import numpy as np

# The devkit's crops, as shares of nuPlan's 1920 x 1080 pictures.
TOP_CROP, SIDE_CROP = 28 / 1080, 416 / 1920
# For each field of view in degrees, its cameras from left to right and how much of each side is cut.
STITCHES = {
    60: {"front": 0.0},
    140: {"front_left": SIDE_CROP, "front": 0.0, "front_right": SIDE_CROP},
    160: {"front_left": 0.0, "front": 0.0, "front_right": 0.0},
    240: {"left": 0.0, "front_left": 0.0, "front": 0.0, "front_right": 0.0, "right": 0.0},
}


def stitch(pictures: Sequence[np.ndarray], side_crops: Sequence[float], width: int, height: int) -> np.ndarray:
    cropped = []
    for picture, share in zip(pictures, side_crops, strict=True):
        top, left = round(picture.shape[0] * TOP_CROP), round(picture.shape[1] * share)
        cropped.append(picture[top : picture.shape[0] - top, left : picture.shape[1] - left])
    rows = min(len(piece) for piece in cropped)
    # A taller picture, such as Argoverse's upright front camera, keeps its middle.
    pieces = [piece[(len(piece) - rows) // 2 :][:rows] for piece in cropped]
    return cv2.resize(cv2.hconcat(pieces), (width, height))
