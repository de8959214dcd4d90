"""What the learned planners share: how they are trained, and the ego status that they read."""

import math
from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Float
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch, Future
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.planner import EgoHistory, Observation

STATUS_WIDTHS = {"command": 4, "velocity": 2, "acceleration": 2}
WARM_UP_SHARE = 0.05


class LearnedPlanner(LightningModule):
    """A subclass gives `plan` and `losses`, and names the Batch fields that they read."""

    sensors: Sequence[str] = ()
    target_fields: Sequence[str] = ()

    def __init__(self, poses: int = 8, learning_rate: float = 1e-4, schedule: str = "constant") -> None:
        super().__init__()
        require("poses", poses, (8, 10))
        require("schedule", schedule, ("constant", "cosine"))
        self.poses, self.learning_rate, self.schedule = poses, learning_rate, schedule

    def plan(self, observation: Observation) -> Float[Tensor, "scenes poses 3"]:
        raise NotImplementedError

    def losses(self, batch: Batch) -> Mapping[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset whose sensors mean something else than those the planner is built for."""

    def fetch_pretrained(self) -> None:
        """Called before a new run's first step and at no other time, so that loading never needs the network."""

    def freeze_for_planning(self, device: torch.device, precision: str) -> None:
        """Trade the ability to train or save for speed on the device that the planner is about to run on."""
        self.freeze()

    def training_step(self, batch: Batch, _: int) -> Tensor:
        terms = dict(self.losses(batch))
        terms["loss"] = torch.stack(list(terms.values())).sum()
        self.log_dict({f"train/{name}": term for name, term in terms.items()}, batch_size=len(batch.tokens))
        return terms["loss"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Lightning cannot clip gradients that a fused optimizer unscales itself.
        is_scaled = self.trainer.precision == "16-mixed" and bool(self.trainer.gradient_clip_val)
        optimizer = torch.optim.Adam(self.parameters(), self.learning_rate, fused=not is_scaled)
        if self.schedule == "constant":
            return optimizer
        steps = self.trainer.estimated_stepping_batches

        def share(step: int) -> float:
            done = min((step + 0.5) / steps, 1)
            return min(done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def require(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"model.{name} is {value!r}. Give one of {', '.join(map(str, choices))}.")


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
