"""ADE and FDE: how far plans lie from the logged drive."""

import math

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from drivegen.datamodules.errors import InputError

type Paths = Float[Tensor, "scenes *samples steps coordinates"] | ArrayLike


def average_displacement_error(
    plans: Paths, logged: Paths, horizon_s: float | None = None, rate_hz: float = 2.0
) -> Float[Tensor, "scenes *samples"]:
    """Each plan's mean distance from `logged` [scenes, steps, 2 or 3] up to the horizon, by default the plans' own."""
    return _distances(plans, logged, horizon_s, rate_hz).mean(-1)


def final_displacement_error(
    plans: Paths, logged: Paths, horizon_s: float | None = None, rate_hz: float = 2.0
) -> Float[Tensor, "scenes *samples"]:
    """Each plan's distance from `logged` at the horizon."""
    return _distances(plans, logged, horizon_s, rate_hz)[..., -1]


def as_tensor(paths: Paths) -> Tensor:
    """An array is copied, as torch takes neither a read-only nor a reversed one."""
    return paths if isinstance(paths, Tensor) else torch.tensor(np.array(paths))


def _distances(plans: Paths, logged: Paths, horizon_s: float | None, rate_hz: float) -> Tensor:
    planned = as_tensor(plans)
    driven = as_tensor(logged).to(planned.device)
    if not (
        planned.ndim in (3, 4)
        and driven.ndim == 3
        and len(planned) == len(driven)
        and {planned.shape[-1], driven.shape[-1]} <= {2, 3}
    ):
        raise InputError(
            f"plans are {list(planned.shape)} and the logged drives {list(driven.shape)}. "
            "Give [scenes, steps, 2] or [scenes, samples, steps, 2], and [scenes, steps, 2]; "
            "a heading may follow x and y."
        )
    steps = planned.shape[-2] if horizon_s is None else horizon_s * rate_hz
    available = min(planned.shape[-2], driven.shape[-2])
    if not (math.isclose(steps, round(steps)) and 1 <= round(steps) <= available):
        raise InputError(
            f"A horizon of {steps / rate_hz:g} s is not a step of these paths, which share {available / rate_hz:g} s "
            f"at {rate_hz:g} Hz. Give a horizon_s that is."
        )
    driven = driven[:, None] if planned.ndim == 4 else driven
    offsets = planned[..., : round(steps), :2] - driven[..., : round(steps), :2]
    return torch.linalg.vector_norm(offsets.to(torch.promote_types(offsets.dtype, torch.float32)), dim=-1)
