"""Ego progress: distance gained along the route's centre line, beside PDM-Closed's."""

from numba.extending import register_jitable

from drivegen.datamodules.scene.geometry import from_local
from drivegen.datamodules.scene.polyline import distance_along
from drivegen.datamodules.tables import Row
from drivegen.evaluators.pdms.situation import Situation, ego_box

MIN_PROGRESS_M = 5.0


@register_jitable
def progress_metres(situation: Situation, ticks: int, work: Row) -> float:
    box = ego_box(work, ticks)
    x, y = from_local(situation.scene, box.x, box.y)
    return max(distance_along(situation.legs, situation.road.points, x, y) - situation.scene.start_distance, 0.0)


@register_jitable
def ego_progress(metres: float, gate: float, reference_metres: float) -> float:
    """`reference_metres` is gated already."""
    best = max(metres * gate, reference_metres)
    if best > MIN_PROGRESS_M:
        return metres * gate / best
    return 1.0 if gate > 0 else 0.0
