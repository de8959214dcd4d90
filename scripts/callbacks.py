"""Saves a training run's checkpoints, and stops it when the loss is lost."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.models.checkpoints import header

BEST, LAST = "best.ckpt", "last.ckpt"


def is_judged_epoch(trainer: Trainer) -> bool:
    epochs = trainer.current_epoch + 1
    is_last = trainer.should_stop or epochs == trainer.max_epochs or trainer.global_step == trainer.max_steps
    return is_last or not epochs % (trainer.check_val_every_n_epoch or 1)


class Checkpoints(Callback):
    """Neither of them ever holds a number that is not finite."""

    def __init__(self, folder: Path, settings: dict[str, Any], every_steps: int) -> None:
        self.folder, self.settings, self.every_steps = folder, settings, every_steps
        self._saved_step = 0

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        self._saved_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, model: LightningModule, outputs: Any, *_: Any) -> None:
        if not outputs["loss"].isfinite():
            raise self._diverged(trainer, f"the loss is {outputs['loss'].item()}")
        # After an epoch's last batch comes validation, which a run resumed from here would miss.
        if trainer.global_step >= self._saved_step + self.every_steps and not trainer.is_last_batch:
            self.save_last(trainer)

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if is_judged_epoch(trainer) or trainer.global_step >= self._saved_step + self.every_steps:
            self.save_last(trainer)

    def on_save_checkpoint(self, trainer: Trainer, model: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.settings))

    def save_last(self, trainer: Trainer) -> None:
        self._check_weights(trainer)
        self._saved_step = trainer.global_step
        # Every rank must ask, and the first writes.
        if not trainer.is_global_zero:
            return trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        with whole_file(self.folder / LAST) as partial:
            trainer.save_checkpoint(partial, weights_only=False)

    def save_best(self, trainer: Trainer) -> None:
        self._check_weights(trainer)
        if trainer.is_global_zero:
            with whole_file(self.folder / BEST) as partial, partial.open("wb") as file:
                torch.save(header(self.settings) | {"state_dict": trainer.lightning_module.state_dict()}, file)

    def _check_weights(self, trainer: Trainer) -> None:
        if not all(tensor.isfinite().all() for tensor in trainer.lightning_module.state_dict().values()):
            raise self._diverged(trainer, "some weights are not finite")

    def _diverged(self, trainer: Trainer, cause: str) -> InputError:
        kept = f"{LAST} is the last good checkpoint" if (self.folder / LAST).exists() else "nothing was saved yet"
        return InputError(
            f"{self.folder}: {cause} at step {trainer.global_step}, so training stopped; {kept}. "
            "Try a lower model.learning_rate, trainer.gradient_clip_val=1 or trainer.precision=32-true."
        )
