"""What every model that `drivegen train` fits has in common."""

import math
from collections.abc import Mapping, Sequence

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError

WARM_UP_SHARE = 0.05


class Learner(LightningModule):
    """A subclass gives `losses`, and names the Batch fields that it reads."""

    sensors: Sequence[str] = ()
    target_fields: Sequence[str] = ()

    def __init__(self, learning_rate: float = 1e-4, schedule: str = "constant") -> None:
        super().__init__()
        require("schedule", schedule, ("constant", "cosine"))
        self.learning_rate, self.schedule = learning_rate, schedule

    def losses(self, batch: Batch) -> Mapping[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset whose sensors mean something else than those the model is built for."""

    def fetch_pretrained(self) -> None:
        """Called before a new run's first step and at no other time, so that loading never needs the network."""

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
