"""What every model that `drivegen train` fits has in common."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number

WARM_UP_SHARE = 0.05


class Cache(NamedTuple):
    """What a model's frozen part makes of a scene. Training finds it in `Batch.cached`, floats rounded to 16 bits."""

    key: str  # changes with whatever changes the values
    compute: Callable[[Batch], Tensor]
    fields: Sequence[str]  # that `compute` reads
    other_fields: Sequence[str] = ()  # that training still reads


class Learner(LightningModule):
    """A subclass gives `losses`, and names the Batch fields that it reads."""

    sensors: Sequence[str] = ()
    target_fields: Sequence[str] = ()

    def __init__(self, learning_rate: float = 1e-4, schedule: str = "constant", optimizer: str = "adam") -> None:
        super().__init__()
        require("schedule", schedule, ("constant", "cosine"))
        check_number("model.learning_rate", learning_rate, 0, 1000)
        require("optimizer", optimizer, ("adam", "muon"))
        self.learning_rate, self.schedule, self.optimizer = learning_rate, schedule, optimizer

    def losses(self, batch: Batch) -> Mapping[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset whose sensors mean something else than those the model is built for."""

    def fetch_pretrained(self) -> None:
        """Called before a new run's first step and at no other time, so that loading never needs the network."""

    def cache(self) -> Cache | None:
        """Asked once the weights are in place."""
        return None

    def training_step(self, batch: Batch, _: int) -> Tensor:
        terms = dict(self.losses(batch))
        terms["loss"] = torch.stack(list(terms.values())).sum()
        self.log_dict({f"train/{name}": term for name, term in terms.items()}, batch_size=len(batch.tokens))
        return terms["loss"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self._make_optimizer()
        if self.schedule == "constant":
            return optimizer
        steps = self.trainer.estimated_stepping_batches

        def share(step: int) -> float:
            done = min((step + 0.5) / steps, 1)
            return min(done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def _make_optimizer(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        # Lightning cannot clip gradients that a fused optimizer unscales itself.
        is_scaled = self.trainer.precision == "16-mixed" and bool(self.trainer.gradient_clip_val)
        if self.optimizer == "muon":
            from drivegen.models.muon import Muon

            return Muon(trained, self.learning_rate, fused=not is_scaled)
        return torch.optim.Adam(trained, self.learning_rate, fused=not is_scaled)


def fingerprint(network: nn.Module) -> str:
    """Of its weights, for a Cache's key."""
    total = 0
    for tensor in network.state_dict().values():
        total = zlib.crc32(tensor.detach().float().cpu().numpy().tobytes(), total)
    return f"{total:08x}"


def require(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"model.{name} is {value!r}. Give one of {', '.join(map(str, choices))}.")
