"""Casts the rays of a level camera or LiDAR at upright boxes, a column at a time.

All rays of a column lie in one vertical plane, so a box is cut once a column and fills a run of rows. A ray is at
(x, y) = t * direction and z = height + t * slope from the sensor's foot; `t` is what the depth buffers hold.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.tables import Row, Table, row_type

NOTHING = -1
NEAR_T = 0.05


class Surface(IntEnum):
    """How a solid is painted."""

    PLAIN = 0
    CAR_BODY = 1
    CAR_CABIN = 2
    BUILDING = 3
    LAMP = 4
    RED_LIGHT = 5
    GREEN_LIGHT = 6
    FOLIAGE = 7


class Label(IntEnum):
    """The classes of a rendered mask. Frames that a clip lacks are 0."""

    NONE = 0
    SKY = 1
    GRASS = 2
    WALKWAY = 3
    ROAD = 4
    PAINT = 5
    VEHICLE = 6
    PEDESTRIAN = 7
    OBJECT = 8
    BUILDING = 9
    TREE = 10
    POLE = 11
    TRAFFIC_LIGHT = 12


SOLID = row_type(
    x="f8",
    y="f8",
    heading="f8",
    length="f8",
    width="f8",
    bottom="f8",
    top="f8",
    red="f4",
    green="f4",
    blue="f4",
    surface="u1",
    label="u1",
)
# What a pixel shows. `face` is 0 front, 1 back, 2 left, 3 right, 4 top or underside; `across` is the place on the face.
HIT = row_type(t="f4", across="f4", solid="i4", face="i4")
TOP_FACE = 4


class Rays(NamedTuple):
    directions: np.ndarray  # [columns, 2], turning right
    angles: np.ndarray  # [columns], their headings negated, so rising
    height: float
    top_slope: float  # of row 0
    slope_step: float  # what each row takes off it


def rays_at(directions: np.ndarray, height: float, top_slope: float, slope_step: float) -> Rays:
    angles = -np.unwrap(np.arctan2(directions[:, 1], directions[:, 0]))
    return Rays(np.ascontiguousarray(directions), angles, float(height), float(top_slope), float(slope_step))


@kernel
def cast(rays: Rays, solids: Table, mirror: float, hits: Table) -> None:
    """Fill `hits` [columns, rows]. With `mirror` -1, of the solids as the ground reflects them."""
    for column in range(hits.shape[0]):
        for row in range(hits.shape[1]):
            hits[column, row].t, hits[column, row].solid = math.inf, NOTHING
    for index in range(len(solids)):
        solid = solids[index]
        cos, sin, distance = math.cos(solid.heading), math.sin(solid.heading), math.hypot(solid.x, solid.y)
        radius = math.hypot(solid.length, solid.width) / 2
        spread = math.asin(radius / distance) if radius < distance else math.pi
        # Once for each turn in which the columns may see it.
        for middle in (-math.tau, 0.0, math.tau):
            middle -= math.atan2(solid.y, solid.x)
            for column in range(
                np.searchsorted(rays.angles, middle - spread), np.searchsorted(rays.angles, middle + spread)
            ):
                _cast_column(rays, column, solid, index, cos, sin, mirror, hits[column])


@register_jitable
def _between(center: float, half: float, rate: float) -> tuple[float, float]:
    """The range of t in which `t * rate` is within `half` of `center`."""
    a, b = (center - half) / rate, (center + half) / rate
    return min(a, b), max(a, b)


@register_jitable
def _row_at(rays: Rays, z: float, t: float, rows: int) -> int:
    """The first row whose ray is below `z` at `t`."""
    return math.ceil(min(max((rays.top_slope - (z - rays.height) / t) / rays.slope_step, 0.0), rows))


@register_jitable
def _cast_column(
    rays: Rays, column: int, solid: Row, index: int, cos: float, sin: float, mirror: float, hits: Table
) -> None:
    dx, dy = rays.directions[column, 0], rays.directions[column, 1]
    along, across = dx * cos + dy * sin, dy * cos - dx * sin
    center_along, center_across = solid.x * cos + solid.y * sin, solid.y * cos - solid.x * sin
    enters_end, leaves_end = _between(center_along, solid.length / 2, along)
    enters_side, leaves_side = _between(center_across, solid.width / 2, across)
    near, far = max(enters_end, enters_side, NEAR_T), min(leaves_end, leaves_side)
    if not near < far:
        return
    if enters_end > enters_side:
        face, place = int(along > 0), near * across - center_across
    else:
        face, place = 2 + int(across > 0), near * along - center_along
    low, high = min(solid.bottom * mirror, solid.top * mirror), max(solid.bottom * mirror, solid.top * mirror)
    first, stop = _row_at(rays, high, near, len(hits)), _row_at(rays, low, near, len(hits))
    for row in range(min(first, _row_at(rays, high, far, len(hits))), max(stop, _row_at(rays, low, far, len(hits)))):
        t, shown = near, face
        if not first <= row < stop:
            t, shown = (
                ((high if row < first else low) - rays.height) / (rays.top_slope - row * rays.slope_step),
                TOP_FACE,
            )
        hit = hits[row]
        if t < hit.t:
            hit.t, hit.across, hit.solid, hit.face = t, place, index, shown


@kernel
def cast_shadows(rays: Rays, solids: Table, shadow_x: float, shadow_y: float, shaded: np.ndarray) -> None:
    """Mark the ground's pixels [columns, rows] that lie in shadow. A metre of height casts (shadow_x, shadow_y)."""
    length = math.hypot(shadow_x, shadow_y)
    along_x, along_y = shadow_x / length, shadow_y / length
    for solid in solids:
        cos, sin = math.cos(solid.heading), math.sin(solid.heading)
        middle, half = (solid.top + solid.bottom) / 2, (solid.top - solid.bottom) / 2
        x, y = solid.x + middle * shadow_x, solid.y + middle * shadow_y
        # The outline swept along the shadow is a hexagon: the box's two axes, and one across the sweep.
        half_length = solid.length / 2 + half * abs(shadow_x * cos + shadow_y * sin)
        half_width = solid.width / 2 + half * abs(shadow_y * cos - shadow_x * sin)
        half_across = (
            solid.length * abs(along_x * sin - along_y * cos) + solid.width * abs(along_x * cos + along_y * sin)
        ) / 2
        for column in range(shaded.shape[0]):
            dx, dy = rays.directions[column, 0], rays.directions[column, 1]
            a, b = _between(x * cos + y * sin, half_length, dx * cos + dy * sin)
            c, d = _between(y * cos - x * sin, half_width, dy * cos - dx * sin)
            e, f = _between(y * along_x - x * along_y, half_across, dy * along_x - dx * along_y)
            near, far = max(a, c, e, NEAR_T), min(b, d, f)
            if near < far:
                for row in range(_row_at(rays, 0.0, far, shaded.shape[1]), _row_at(rays, 0.0, near, shaded.shape[1])):
                    shaded[column, row] = True
