"""The rows of the kernel's output, and how each version weighs them. `out` is one plan's column, or many."""

from enum import IntEnum
from typing import Any

import numpy as np
from numba.extending import register_jitable

PROGRESS_WEIGHT = 5.0
TIME_TO_COLLISION_WEIGHT = 5.0
COMFORT_WEIGHT = 2.0
LANE_KEEPING_WEIGHT = 2.0
TWO_FRAME_WEIGHT = 2.0
V1_WEIGHTS = PROGRESS_WEIGHT + TIME_TO_COLLISION_WEIGHT + COMFORT_WEIGHT
V2_WEIGHTS = V1_WEIGHTS + LANE_KEEPING_WEIGHT


class Column(IntEnum):
    """Those after LANE_KEEPING say why a plan failed, and are filled only if there is room."""

    NO_AT_FAULT_COLLISIONS = 0
    DRIVABLE_AREA_COMPLIANCE = 1
    EGO_PROGRESS = 2
    TIME_TO_COLLISION_WITHIN_BOUND = 3
    COMFORT = HISTORY_COMFORT = 4
    DRIVING_DIRECTION_COMPLIANCE = 5
    SCORE = 6
    VALID = 7
    PROGRESS_M = 8
    TRAFFIC_LIGHT_COMPLIANCE = 9
    LANE_KEEPING = 10
    COLLISION_TICK = 11
    COLLISION_SIGHTING = 12
    TOO_CLOSE_TICK = 13
    TOO_CLOSE_SIGHTING = 14
    OFF_ROAD_TICK = 15
    OFF_ROAD_CORNER = 16


SCORE_ROWS = Column.LANE_KEEPING.value + 1


@register_jitable
def gate_of(out: Any, is_extended: bool) -> Any:
    gate = out[Column.NO_AT_FAULT_COLLISIONS.value] * out[Column.DRIVABLE_AREA_COMPLIANCE.value]
    if is_extended:
        return gate * out[Column.DRIVING_DIRECTION_COMPLIANCE.value] * out[Column.TRAFFIC_LIGHT_COMPLIANCE.value]
    return gate


@register_jitable
def total_of(out: Any, is_extended: bool) -> Any:
    """Without two-frame comfort."""
    weighted = (
        PROGRESS_WEIGHT * out[Column.EGO_PROGRESS.value]
        + TIME_TO_COLLISION_WEIGHT * out[Column.TIME_TO_COLLISION_WITHIN_BOUND.value]
        + COMFORT_WEIGHT * out[Column.COMFORT.value]
    )
    if is_extended:
        return (
            gate_of(out, is_extended) * (weighted + LANE_KEEPING_WEIGHT * out[Column.LANE_KEEPING.value]) / V2_WEIGHTS
        )
    return gate_of(out, is_extended) * weighted / V1_WEIGHTS


def total_with_two_frames(out: np.ndarray, comfort: np.ndarray) -> np.ndarray:
    """Where `comfort` is NaN, its weight is dropped."""
    total = out[Column.SCORE]
    with_it = V2_WEIGHTS * total + TWO_FRAME_WEIGHT * gate_of(out, is_extended=True) * comfort
    return np.where(np.isnan(comfort), total, with_it / (V2_WEIGHTS + TWO_FRAME_WEIGHT))
