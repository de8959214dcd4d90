"""What a training run does besides training: it validates, saves checkpoints, and stops when the loss is lost."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.evaluator import Evaluator
from drivegen.evaluators.results import describe, known_mean
from drivegen.models.checkpoints import header
from drivegen.scripts.loggers import log_evaluations

BEST, LAST = "best.ckpt", "last.ckpt"


class Checkpoints(Callback):
    """Keeps last.ckpt, which never holds a number that is not finite."""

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
            self.save(trainer, LAST)

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        self.save(trainer, LAST)

    def on_save_checkpoint(self, trainer: Trainer, model: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.settings))

    def save(self, trainer: Trainer, name: str) -> None:
        if not all(tensor.isfinite().all() for tensor in trainer.lightning_module.state_dict().values()):
            raise self._diverged(trainer, "some weights are not finite")
        if name == LAST:
            self._saved_step = trainer.global_step
        # Every rank must ask, and the first writes.
        if not trainer.is_global_zero:
            return trainer.save_checkpoint(self.folder / name, weights_only=name != LAST)
        with whole_file(self.folder / name) as partial:
            trainer.save_checkpoint(partial, weights_only=name != LAST)

    def _diverged(self, trainer: Trainer, cause: str) -> InputError:
        kept = f"{LAST} is the last good checkpoint" if (self.folder / LAST).exists() else "nothing was saved yet"
        return InputError(
            f"{self.folder}: {cause} at step {trainer.global_step}, so training stopped; {kept}. "
            "Try a lower model.learning_rate, trainer.gradient_clip_val=1 or trainer.precision=32-true."
        )


class Validation(Callback):
    """Runs the evaluator after each epoch, and keeps the weights that drove best as best.ckpt.

    Lightning's own loop will not do: it needs every rank to have a batch, which would mean scoring some scenes twice.
    """

    def __init__(self, evaluator: Evaluator, loaders: Sequence[Iterable[Batch]], checkpoints: Checkpoints) -> None:
        self.evaluator, self.loaders, self.checkpoints = evaluator, loaders, checkpoints
        self.best: dict[str, Any] = {"merit": -math.inf, "epoch": None, "step": None}

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        epoch, step = trainer.current_epoch, trainer.global_step
        is_last = trainer.should_stop or epoch + 1 == trainer.max_epochs or step == trainer.max_steps
        if not is_last and (epoch + 1) % (trainer.check_val_every_n_epoch or 1):
            return
        evaluations = self.validate(trainer, model)
        # With nothing to judge by, all are equal and the latest wins.
        if (merit := _merit(evaluations)) >= self.best["merit"]:
            self.checkpoints.save(trainer, BEST)
            self.best = {"merit": merit, "epoch": epoch, "step": step}
        if trainer.is_global_zero:
            log_evaluations(trainer.logger, "val", evaluations, step)
            shown = [
                describe({name: mean for name, mean in each.means.items() if name.startswith(("score", "ade"))})
                for each in evaluations
            ]
            print(f"Epoch {epoch}, step {step}", "; ".join(shown), sep=": " if shown else "", flush=True)

    @torch.no_grad()
    def validate(self, trainer: Trainer, model: LightningModule) -> list[Evaluation]:
        if trainer.world_size > 1:
            # Each rank has batch-norm statistics of its own, and the first rank's are the ones saved.
            for buffer in model.buffers():
                torch.distributed.broadcast(buffer, src=0)
        modes = {module: module.training for module in model.modules()}
        model.eval()
        self.evaluator.on_test_start()
        for number, loader in enumerate(self.loaders):
            for step, batch in enumerate(loader):
                with trainer.precision_plugin.val_step_context():
                    self.evaluator.test_step(trainer.strategy.batch_to_device(batch), step, number)
        self.evaluator.on_test_end()
        for module, was_training in modes.items():
            module.training = was_training
        return self.evaluator.evaluations


def _merit(evaluations: list[Evaluation]) -> float:
    """The mean PDMS of all scenes that have one; where none has, minus the ADE."""
    for prefix, sign in ("score", 1), ("ade", -1):
        found = [values for each in evaluations for name, values in each.values.items() if name.startswith(prefix)]
        if found and (mean := known_mean(np.concatenate(found))) is not None:
            return sign * mean
    return -math.inf
