"""Plane geometry on scalars, for kernels on either device."""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

# Taylor series in the squared angle, highest power first: within 1e-14 for a quarter turn either way.
_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(10)))
_COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(10)))


class Box(NamedTuple):
    """A rectangle by its centre, the cosine and sine of its heading, and half its size."""

    x: float
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float


@register_jitable
def wrap_angle(angle: float) -> float:
    """The same direction in [-pi, pi)."""
    return angle - math.tau * math.floor(angle * (1 / math.tau) + 0.5)


@register_jitable
def cos_sin(angle: float) -> tuple[float, float]:
    """Several times as fast as the C library's pair, as it inlines and has no branches."""
    half_turns = math.floor(angle * (1 / math.pi) + 0.5)
    rest = angle - math.pi * half_turns
    cos = sin = 0.0
    for term in range(len(_SIN_SERIES)):
        cos = cos * (rest * rest) + _COS_SERIES[term]
        sin = sin * (rest * rest) + _SIN_SERIES[term]
    sign = 1.0 - 2.0 * (int(half_turns) & 1)
    return sign * cos, sign * rest * sin


@register_jitable
def norm(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@register_jitable
def to_local(origin: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """A point in the frame of `origin`, which is anything with x, y, cos and sin."""
    dx, dy = x - origin.x, y - origin.y
    return origin.cos * dx + origin.sin * dy, origin.cos * dy - origin.sin * dx


@register_jitable
def from_local(origin: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return origin.x + (origin.cos * x - origin.sin * y), origin.y + (origin.sin * x + origin.cos * y)


@register_jitable
def box_from_local(origin: Any, box: Box) -> Box:
    x, y = from_local(origin, box.x, box.y)
    cos, sin = origin.cos * box.cos - origin.sin * box.sin, origin.sin * box.cos + origin.cos * box.sin
    return Box(x, y, cos, sin, box.half_length, box.half_width)


@register_jitable
def corner(box: Box, index: int) -> tuple[float, float]:
    """Corners 0 to 3 are front left, front right, rear left, rear right."""
    return from_local(box, box.half_length * (1 - (index & 2)), box.half_width * (1 - 2 * (index & 1)))


@register_jitable
def reach(box: Box) -> tuple[float, float]:
    """How far the box extends from its centre along x and along y."""
    cos, sin = abs(box.cos), abs(box.sin)
    return box.half_length * cos + box.half_width * sin, box.half_length * sin + box.half_width * cos


@register_jitable
def boxes_touch(a: Box, b: Box) -> bool:
    """Whether none of the four axes separates them."""
    cos, sin = abs(a.cos * b.cos + a.sin * b.sin), abs(a.cos * b.sin - a.sin * b.cos)
    along_a, across_a = to_local(a, b.x, b.y)
    along_b, across_b = to_local(b, a.x, a.y)
    return (
        (abs(along_a) <= a.half_length + b.half_length * cos + b.half_width * sin)
        & (abs(across_a) <= a.half_width + b.half_length * sin + b.half_width * cos)
        & (abs(along_b) <= b.half_length + a.half_length * cos + a.half_width * sin)
        & (abs(across_b) <= b.half_width + a.half_length * sin + a.half_width * cos)
    )


@register_jitable
def segment_touches_box(start: Any, end: Any, box: Box) -> bool:
    x, y = to_local(box, (start.x + end.x) / 2, (start.y + end.y) / 2)
    half_x, half_y = (end.x - start.x) / 2, (end.y - start.y) / 2
    dx, dy = box.cos * half_x + box.sin * half_y, box.cos * half_y - box.sin * half_x
    return (
        (abs(x) <= box.half_length + abs(dx))
        & (abs(y) <= box.half_width + abs(dy))
        & (abs(x * dy - y * dx) <= box.half_length * abs(dy) + box.half_width * abs(dx))
    )


@register_jitable
def nearest_on_segment(start: Any, end: Any, x: float, y: float) -> tuple[float, float]:
    """The distance from a point to a segment, and the share of the segment before the nearest point."""
    dx, dy = end.x - start.x, end.y - start.y
    squared_length = dx * dx + dy * dy
    share = ((x - start.x) * dx + (y - start.y) * dy) / squared_length if squared_length > 0 else 0.0
    share = min(max(share, 0.0), 1.0)
    return norm(x - start.x - share * dx, y - start.y - share * dy), share


@register_jitable
def point_box_distance(x: float, y: float, box: Box) -> float:
    along, across = to_local(box, x, y)
    return norm(max(abs(along) - box.half_length, 0.0), max(abs(across) - box.half_width, 0.0))


@register_jitable
def box_distance(a: Box, b: Box) -> float:
    if boxes_touch(a, b):
        return 0.0
    distance = math.inf
    for index in range(4):
        ax, ay = corner(a, index)
        bx, by = corner(b, index)
        distance = min(distance, point_box_distance(ax, ay, b), point_box_distance(bx, by, a))
    return distance
