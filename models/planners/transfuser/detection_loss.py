"""The detection loss: each true box is matched to one query by the Hungarian method.

Shape letters: B scenes, A queries, and as many slots for true boxes.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from drivegen.models.planners.transfuser.network import Detections


def detection_losses(
    found: Detections,
    boxes: Float[Tensor, "B slots 5"],
    valid: Bool[Tensor, "B slots"],
    presence_weight: float,
    box_weight: float,
) -> dict[str, Tensor]:
    # Boxes come nearest first, so a model with fewer queries learns the nearest.
    spare = found.logits.shape[1] - valid.shape[1]
    boxes, valid = functional.pad(boxes, (0, 0, 0, spare)), functional.pad(valid, (0, spare))
    slots = _match(found, boxes, valid, presence_weight, box_weight)
    boxes, valid = boxes.take_along_dim(slots[..., None], dim=1), valid.take_along_dim(slots, dim=1)
    errors = (found.boxes - boxes).abs().sum(dim=-1) * valid
    return {
        "presence": presence_weight * functional.binary_cross_entropy_with_logits(found.logits, valid.float()),
        "boxes": box_weight * errors.sum() / valid.sum().clamp(min=1),
    }


@torch.no_grad()
def _match(
    found: Detections, boxes: Tensor, valid: Tensor, presence_weight: float, box_weight: float
) -> Int[Tensor, "B A"]:
    """Each query's slot."""
    distances = (found.boxes[:, :, None, :2] - boxes[:, None, :, :2]).abs().sum(dim=-1)
    # Calling a query present, and not absent, lowers its cross-entropy by exactly its logit.
    costs = (box_weight * distances - presence_weight * found.logits[..., None]) * valid[:, None]
    # SciPy refuses NaN. The loss keeps it, and stops the run with a better message.
    slots = [linear_sum_assignment(cost)[1] for cost in costs.nan_to_num(0, 0, 0).cpu().numpy()]
    return torch.from_numpy(np.stack(slots)).to(valid.device)
