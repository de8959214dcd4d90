"""What the learned planners share: the ego status that they read, and the loss that they imitate by."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from drivegen.datamodules.clips.batch import Future
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.planner import EgoHistory, Observation
from drivegen.models.learning import Learner, require

STATUS_WIDTHS = {"command": 4, "velocity": 2, "acceleration": 2}


class LearnedPlanner(Learner):
    """A subclass gives `plan` and `losses`, and names the Batch fields that they read."""

    def __init__(self, poses: int = 8, **training: Any) -> None:
        super().__init__(**training)
        require("poses", poses, (8, 10))
        self.poses = poses

    def plan(self, observation: Observation) -> Float[Tensor, "scenes poses 3"]:
        raise NotImplementedError

    def freeze_for_planning(self, device: torch.device, precision: str) -> None:
        """Trade the ability to train or save for speed on the device that the planner is about to run on."""
        self.freeze()


def status_width(parts: Sequence[str]) -> int:
    if not parts or not set(parts) <= set(STATUS_WIDTHS):
        raise InputError(f"model.ego_status is {parts!r}. Give a list of one or more of {', '.join(STATUS_WIDTHS)}.")
    return sum(STATUS_WIDTHS[part] for part in parts)


def ego_status(ego: EgoHistory[Tensor], parts: Sequence[str]) -> Float[Tensor, "scenes status"]:
    return torch.cat([getattr(ego, part)[:, -1] for part in parts], dim=-1)


def imitation_loss(plans: Float[Tensor, "scenes poses 3"], future: Future) -> Tensor:
    """The mean absolute error over the poses that the log has."""
    valid = future.valid[:, : plans.shape[1], None]
    errors = (plans.float() - future.poses[:, : plans.shape[1]]).abs()
    return (errors * valid).sum() / (3 * valid.sum()).clamp(min=1)
