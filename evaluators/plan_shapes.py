"""Which arrays are plans that can be scored."""

from __future__ import annotations

from typing import Any

from drivegen.datamodules.errors import InputError
from drivegen.evaluators.pdms.score import MAX_PLAN_VALUE

# How many of a plan's poses are scored: it may be 4 s or 5 s long, at 2 Hz or 10 Hz.
SCORED_POSES = {8: 8, 10: 8, 40: 40, 50: 40}


def are_valid(plans: Any) -> Any:
    """What the scorer's `valid` would say, of an array or a tensor."""
    return (abs(plans[..., : SCORED_POSES[plans.shape[-2]], :]) <= MAX_PLAN_VALUE).all(axis=(-2, -1))


def check_vocabulary_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or not shape[0] or shape[1] not in SCORED_POSES or shape[2] != 3:
        raise InputError(f"the vocabulary has the shape {list(shape)}. Give [K, 8, 3] at 2 Hz, or [K, 40, 3] at 10 Hz.")


def scored_poses(shape: tuple[int, ...], scenes: int) -> int:
    """How many poses of plans of this shape are scored. Any other shape is refused."""
    if len(shape) not in (3, 4) or shape[0] != scenes or shape[-2] not in SCORED_POSES or shape[-1] != 3:
        raise InputError(
            f"plans have the shape {list(shape)}. For {scenes} tokens, give [{scenes}, 8, 3] or [{scenes}, K, 8, 3]: "
            "x, y and heading at 2 Hz, or 40 such poses at 10 Hz."
        )
    return SCORED_POSES[shape[-2]]
