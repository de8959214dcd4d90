"""Polygons as closed rings over a table of vertices. Holes and several pieces are just more rings."""

import math
from typing import NamedTuple

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import (
    Box,
    corner,
    nearest_on_segment,
    point_box_distance,
    segment_touches_box,
)
from drivegen.datamodules.tables import Table, row_type

VERTEX = row_type(x="f8", y="f8")
# A ring's last vertex repeats its first.
RING = row_type(first_vertex="i4", stop_vertex="i4", is_hole="?")


class Outline(NamedTuple):
    """One polygon's rings, and the table of vertices that they index."""

    rings: Table
    vertices: Table


@register_jitable
def polygon_contains(outline: Outline, x: float, y: float) -> bool:
    inside = False
    vertices = outline.vertices
    for ring in outline.rings:
        for vertex in range(ring.first_vertex, ring.stop_vertex - 1):
            a, b = vertices[vertex], vertices[vertex + 1]
            if (a.y > y) != (b.y > y) and x < a.x + (y - a.y) * (b.x - a.x) / (b.y - a.y):
                inside = not inside
    return inside


@register_jitable
def polygon_touches_box(outline: Outline, box: Box) -> bool:
    vertices = outline.vertices
    for ring in outline.rings:
        for vertex in range(ring.first_vertex, ring.stop_vertex - 1):
            if segment_touches_box(vertices[vertex], vertices[vertex + 1], box):
                return True
    return polygon_contains(outline, box.x, box.y)


@register_jitable
def polygon_box_distance(outline: Outline, box: Box) -> float:
    if polygon_touches_box(outline, box):
        return 0.0
    distance = math.inf
    vertices = outline.vertices
    for ring in outline.rings:
        for vertex in range(ring.first_vertex, ring.stop_vertex - 1):
            a, b = vertices[vertex], vertices[vertex + 1]
            from_vertex = point_box_distance(a.x, a.y, box)
            distance = min(distance, from_vertex)
            if from_vertex - abs(b.x - a.x) - abs(b.y - a.y) < distance:
                for index in range(4):
                    x, y = corner(box, index)
                    distance = min(distance, nearest_on_segment(a, b, x, y)[0])
    return distance
