"""Judges a model after each epoch, and keeps its best weights: a planner by its driving, any other by its loss.

Lightning's own loop will not do: it needs every rank to have a batch, which would mean judging some scenes twice.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.seeds import scene_random
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.evaluator import Evaluator
from drivegen.evaluators.results import describe, known_mean
from drivegen.scripts.callbacks import Checkpoints, is_judged_epoch
from drivegen.scripts.loggers import log_evaluations, log_videos


class Validation(Callback):
    def __init__(self, loaders: Sequence[Iterable[Batch]], checkpoints: Checkpoints) -> None:
        self.loaders, self.checkpoints = loaders, checkpoints
        self.best: dict[str, Any] = {"merit": -math.inf, "epoch": None, "step": None, "means": []}

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        epoch, step = trainer.current_epoch, trainer.global_step
        if not is_judged_epoch(trainer):
            return
        with _averaged(trainer, model), in_evaluation_mode(trainer, model):
            merit, means = self.judge(trainer, model)
            # With nothing to judge by, all are equal and the latest wins.
            if merit >= self.best["merit"]:
                self.checkpoints.save_best(trainer)
                self.best = {"merit": merit, "epoch": epoch, "step": step, "means": means}
        if trainer.is_global_zero:
            headlines = ("score", "ade", "loss")
            shown = [
                describe({name: mean for name, mean in each.items() if name.startswith(headlines)}) for each in means
            ]
            print(f"Epoch {epoch}, step {step}", "; ".join(shown), sep=": " if shown else "", flush=True)

    def judge(self, trainer: Trainer, model: LightningModule) -> tuple[float, list[dict[str, float]]]:
        """How good the model is, and each dataset's means, which this also logs."""
        raise NotImplementedError


class PlanValidation(Validation):
    def __init__(self, evaluator: Evaluator, loaders: Sequence[Iterable[Batch]], checkpoints: Checkpoints) -> None:
        super().__init__(loaders, checkpoints)
        self.evaluator = evaluator

    def judge(self, trainer: Trainer, model: LightningModule) -> tuple[float, list[dict[str, float]]]:
        evaluations = self.evaluate(trainer)
        if trainer.is_global_zero:
            log_evaluations(trainer.logger, "val", evaluations, trainer.global_step)
        return _merit(evaluations), [each.means for each in evaluations]

    def evaluate(self, trainer: Trainer) -> list[Evaluation]:
        self.evaluator.on_test_start()
        for number, loader in enumerate(self.loaders):
            for step, batch in enumerate(loader):
                self.evaluator.test_step(trainer.strategy.batch_to_device(batch), step, number)
        self.evaluator.on_test_end()
        return self.evaluator.evaluations


class LossValidation(Validation):
    def judge(self, trainer: Trainer, model: Any) -> tuple[float, list[dict[str, float]]]:
        means = [self._mean_losses(trainer, model, loader) for loader in self.loaders]
        if trainer.is_global_zero and trainer.logger is not None:
            for number, (loader, losses) in enumerate(zip(self.loaders, means, strict=True)):
                prefix = f"val{number or ''}"
                trainer.logger.log_metrics(
                    {f"{prefix}/{name}": mean for name, mean in losses.items()}, trainer.global_step
                )
                if hasattr(model, "preview"):
                    videos = (
                        video for batch in loader for video in model.preview(trainer.strategy.batch_to_device(batch))
                    )
                    log_videos(trainer.logger, f"{prefix}/videos", videos, trainer.global_step)
        return -sum(losses["loss"] for losses in means), means

    def _mean_losses(self, trainer: Trainer, model: Any, loader: Iterable[Batch]) -> dict[str, float]:
        sums: Counter[str] = Counter()
        for batch in loader:
            # The same noise in every epoch and on any rank, so that losses can be compared.
            with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
                torch.manual_seed(int(scene_random(0, batch.tokens[0], "validation").integers(2**31)))
                terms = model.losses(trainer.strategy.batch_to_device(batch))
            terms = {**terms, "loss": sum(terms.values()), "scenes": 1}
            sums.update({name: float(term) * len(batch.tokens) for name, term in terms.items()})
        ranks = [sums] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, sums)
        # The first rank always has a batch.
        totals = {name: sum(each[name] for each in ranks) for name in ranks[0]}
        return {name: total / totals["scenes"] for name, total in totals.items() if name != "scenes"}


@contextmanager
def in_evaluation_mode(trainer: Trainer, model: LightningModule) -> Iterator[None]:
    if trainer.world_size > 1:
        # Each rank has batch-norm statistics of its own, and the first rank's are the ones saved.
        for buffer in model.buffers():
            torch.distributed.broadcast(buffer, src=0)
    modes = {module: module.training for module in model.modules()}
    model.eval()
    # A compiled network would be compiled again for this mode, and for the last batch's size.
    with torch.no_grad(), trainer.precision_plugin.val_step_context(), torch.compiler.set_stance("force_eager"):
        yield
    for module, was_training in modes.items():
        module.training = was_training


@contextmanager
def _averaged(trainer: Any, model: LightningModule) -> Iterator[None]:
    """With the running average of the weights swapped in, if the model keeps one."""
    averages = [callback for callback in trainer.callbacks if isinstance(callback, WeightAveraging)]
    for average in averages:
        average.on_validation_epoch_start(trainer, model)
    yield
    for average in averages:
        average.on_validation_epoch_end(trainer, model)


def _merit(evaluations: list[Evaluation]) -> float:
    """The mean PDMS of all scenes that have one; where none has, minus the ADE."""
    for prefix, sign in ("score", 1), ("ade", -1):
        found = [values for each in evaluations for name, values in each.values.items() if name.startswith(prefix)]
        if found and (mean := known_mean(np.concatenate(found))) is not None:
            return sign * mean
    return -math.inf
