"""`drivegen train`: fit a model, and keep the weights with the best validation PDMS."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer, seed_everything
from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.evaluators.measuring import sensors_of
from drivegen.models.checkpoints import export, read_checkpoint
from drivegen.models.learning import Learner
from drivegen.scripts.application import build, path_of, settings_of
from drivegen.scripts.callbacks import BEST, LAST, Checkpoints, Validation
from drivegen.scripts.loggers import is_sweep, name_run, open_logger
from drivegen.scripts.planners import find_own_code, make_planner
from drivegen.scripts.ranks import is_first_rank, make_trainer, on_ranks
from drivegen.scripts.run_folder import FINISHED, AlreadyFinishedError, run_folder


def run(config: DictConfig) -> None:
    find_own_code()
    name_run(config)
    out = path_of(config.out)
    try:
        with run_folder(out, settings_of(config), config.resume) if is_first_rank() else nullcontext():
            on_ranks(_train, config, out)
    except AlreadyFinishedError:
        # So that the same sweep, run again, goes on with the jobs that are left.
        if not (is_sweep() and config.resume):
            raise
        print(f"{out} is finished already")


def _train(config: DictConfig, out: Path) -> None:
    seed_everything(config.seed, workers=True, verbose=False)
    settings, last = settings_of(config), out / LAST if (out / LAST).exists() else None
    if last:
        read_checkpoint(last)
    model = _make_model(config, is_new=last is None)
    sensors, data = sensors_of(model), settings["data"]
    datamodule = build(config.datamodule, _partial_=True)(
        data,
        fields=(*sensors, *getattr(model, "target_fields", ())),
        val_fields=sensors,
        val_data=settings["val_data"],
    )
    datasets = [dataset for dataset, _ in datamodule.val_sets]
    if isinstance(model, Learner):
        for dataset in *map(Dataset, data if isinstance(data, dict) else [data]), *datasets:
            model.check_dataset(dataset)
        if last is None and config.checkpoint is None:
            model.fetch_pretrained()
    checkpoints = Checkpoints(out, settings, config.checkpoint_steps)
    evaluator = build(config.evaluator, _partial_=True)(model, datasets)
    validation = Validation(evaluator, datamodule.val_dataloader(), checkpoints)
    with open_logger(config, out, settings) as logger:
        options = {"limit_val_batches": 0, "enable_progress_bar": sys.stdout.isatty()}
        trainer = make_trainer(config, logger=logger or False, callbacks=[validation, checkpoints], **options)
        if last and trainer.is_global_zero:
            print(f"Resuming from {last}", flush=True)
        trainer.fit(model, datamodule=datamodule, ckpt_path=last, weights_only=True)
    _finish(trainer, model, validation, settings)


def _make_model(config: DictConfig, is_new: bool) -> Any:
    start = read_checkpoint(str(config.checkpoint)) if config.checkpoint is not None and is_new else None
    model = make_planner(config.model, start)
    if not isinstance(model, LightningModule):
        raise InputError(f"{type(model).__name__} has nothing to learn. Give it to `drivegen evaluate`.")
    if config.compile:
        # In place, which keeps the names of the weights.
        for part in model.children():
            part.compile()
    return model.train()


def _finish(trainer: Trainer, model: LightningModule, validation: Validation, settings: dict[str, Any]) -> None:
    """Leave the best weights' validation as a result that `drivegen compare` reads."""
    out, best, evaluations = validation.checkpoints.folder, validation.best, validation.evaluator.evaluations
    if best["step"] is None:
        raise InputError(f"{out}: no step was trained. Give trainer.max_epochs and trainer.max_steps of 1 or more.")
    if best["step"] != trainer.global_step or not evaluations:
        trainer.strategy.barrier()
        read_checkpoint(out / BEST).load_into(model)
        evaluations = validation.validate(trainer, model.to(trainer.strategy.root_device))
    if not trainer.is_global_zero:
        return
    for number, evaluation in enumerate(evaluations):
        if results := evaluation.results():
            folder = out / f"val{number}" if number else out
            folder.mkdir(exist_ok=True)
            results.save(folder, settings)
            results.show()
    if settings["export"]:
        export(read_checkpoint(out / BEST), (out / BEST).with_suffix(".safetensors"))
    record = {"steps": trainer.global_step, "best_epoch": best["epoch"], "best_step": best["step"]}
    record["validation"] = [evaluation.means for evaluation in evaluations]
    with whole_file(out / FINISHED) as partial:
        partial.write_text(json.dumps(record, indent=1) + "\n")
    print(f"Wrote {out / BEST}")
