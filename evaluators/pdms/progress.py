"""Ego progress: distance gained along the route's centre line, beside PDM-Closed's."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.situation import Situation, ego_center

MIN_PROGRESS_M = 5.0


@register_jitable
def progress_metres(situation: Situation, ticks: int, work: Row) -> float:
    x, y = ego_center(situation.scene, work, ticks)
    return max(distance_along(situation.legs, situation.road.points, x, y) - situation.scene.start_distance, 0.0)


@register_jitable
def ego_progress(metres: float, gate: float, reference_metres: float, is_extended: bool) -> float:
    """`reference_metres` is gated already. v2 gates only the divisor."""
    best = max(metres * gate, reference_metres)
    if is_extended:
        return min(metres / best, 1.0) if best > MIN_PROGRESS_M else 1.0
    if best > MIN_PROGRESS_M:
        return metres * gate / best
    return 1.0 if gate > 0 else 0.0
