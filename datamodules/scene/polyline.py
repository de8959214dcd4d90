"""Lines along which distance is measured. A line is a list of legs, each a run of points, such as a route's lanes."""

import math

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import nearest_on_segment, norm
from drivegen.datamodules.tables import Table, row_type

# `distance` counts from the leg's first point in POINT, and from the line's first point in LEG.
POINT = row_type(x="f8", y="f8", distance="f8")
LEG = row_type(first_point="i4", stop_point="i4", distance="f8", longest_step="f8")


@register_jitable
def distance_along(legs: Table, points: Table, x: float, y: float) -> float:
    """How far along the line its nearest point to (x, y) lies; the first, if there are several.

    A point that is `d` further off than the best so far rules out the next `d` metres of the line, so few are read.
    """
    bound = _distance_bound(legs, points, x, y)
    nearest, along = math.inf, 0.0
    for leg_index in range(len(legs)):
        leg = legs[leg_index]
        index = leg.first_point
        while index < leg.stop_point - 1:
            start, end = points[index], points[index + 1]
            ruled_out = (norm(start.x - x, start.y - y) - min(bound, nearest)) / leg.longest_step
            if ruled_out > 1:
                index += int(min(ruled_out, leg.stop_point))
                continue
            distance, share = nearest_on_segment(start, end, x, y)
            if distance < nearest:
                nearest, along = distance, leg.distance + start.distance + share * (end.distance - start.distance)
            index += 1
        if leg_index + 1 < len(legs):
            start, following = points[leg.stop_point - 1], legs[leg_index + 1]
            distance, share = nearest_on_segment(start, points[following.first_point], x, y)
            if distance < nearest:
                nearest, along = distance, (1 - share) * (leg.distance + start.distance) + share * following.distance
    return along


@register_jitable
def _distance_bound(legs: Table, points: Table, x: float, y: float) -> float:
    """A little more than the distance to the line, from strides as long as the point is far."""
    bound = math.inf
    for leg in legs:
        index = leg.first_point
        while index < leg.stop_point:
            distance = norm(points[index].x - x, points[index].y - y)
            bound = min(bound, distance)
            index += 1 + int(min(distance / leg.longest_step, leg.stop_point))
    return bound + 1e-6
