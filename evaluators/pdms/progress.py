"""Ego progress: distance gained along the route's centre line, beside PDM-Closed's."""

import numpy as np
from numba.extending import register_jitable

from drivegen.datamodules.jit import kernel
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


def ego_progress_of(metres: np.ndarray, gates: np.ndarray, reference: np.ndarray, is_extended: bool) -> np.ndarray:
    """`ego_progress` on arrays."""
    out = np.empty(metres.shape)
    _fill(metres.flatten(), gates.flatten(), np.broadcast_to(reference, out.shape).flatten(), is_extended, out.ravel())
    return out


@kernel
def _fill(metres: np.ndarray, gates: np.ndarray, reference: np.ndarray, is_extended: bool, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = ego_progress(metres[index], gates[index], reference[index], is_extended)
