"""Fills polygons with the pixels that the devkit's OpenCV 4.9 gives. Later versions round edges another way."""

import cv2
import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import allocating_kernel

FRACTION_BITS = 16


def fill_polygon(canvas: np.ndarray, corners: np.ndarray, value: int) -> None:
    """`corners` are int32 (x, y). The outline is drawn, and then the spans between its edges."""
    cv2.polylines(canvas, [corners], True, value)
    _fill_spans(canvas, np.ascontiguousarray(corners, np.int64), value)


@allocating_kernel
def _fill_spans(canvas: np.ndarray, corners: np.ndarray, value: int) -> None:
    rows, columns = canvas.shape
    crossings = []
    for index in range(len(corners)):
        (x0, y0), (x1, y1) = corners[index - 1], corners[index]
        if y0 == y1:
            continue
        # An edge within the picture runs through its pixels' middles. One that leaves it follows its visible part.
        ax, ay, bx, by = _clipped(x0, y0, x1, y1, columns - 1, rows - 1)
        is_within = 0 <= min(x0, x1) <= max(x0, x1) < columns and 0 <= min(y0, y1) <= max(y0, y1) < rows
        if ay == by:
            ax, ay, bx, by = x0, y0, x1, y1
        slope = int(((bx - ax) << FRACTION_BITS) / (by - ay))
        top_x, top_y = (ax, ay) if y0 < y1 else (bx, by)
        for row in range(max(min(y0, y1), 0), min(max(y0, y1), rows)):
            x = (top_x << FRACTION_BITS) + (is_within << FRACTION_BITS - 1) + (row - top_y) * slope
            crossings.append((row, x >> FRACTION_BITS))
    crossings.sort()
    for index in range(0, len(crossings), 2):
        row, left = crossings[index]
        canvas[row, max(left, 0) : max(crossings[index + 1][1] + 1, 0)] = value


@register_jitable
def _clipped(ax: int, ay: int, bx: int, by: int, right: int, bottom: int) -> tuple[int, int, int, int]:
    """A segment cut to the picture in whole pixels: at the top and bottom first, then at the sides."""
    if max(ax, bx) < 0 or min(ax, bx) > right or max(ay, by) < 0 or min(ay, by) > bottom:
        return ax, ay, bx, by
    ax, ay = _pulled_in(ax, ay, bx, by, bottom)
    bx, by = _pulled_in(bx, by, ax, ay, bottom)
    if max(ax, bx) >= 0 and min(ax, bx) <= right:
        ay, ax = _pulled_in(ay, ax, by, bx, right)
        by, bx = _pulled_in(by, bx, ay, ax, right)
    return ax, ay, bx, by


@register_jitable
def _pulled_in(free: int, bound: int, other_free: int, other_bound: int, most: int) -> tuple[int, int]:
    """One end, moved along the segment until its `bound` coordinate lies from 0 to `most`."""
    inside = min(max(bound, 0), most)
    if inside == bound:
        return free, bound
    return free + int((inside - bound) * (other_free - free) / (other_bound - bound)), inside
