"""`drivegen train`: fit a model, and keep the weights that validate best."""

import json
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer, seed_everything
from omegaconf import DictConfig

from drivegen.datamodules.clips.caching import FIELD_PREFIX
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.evaluators.measuring import sensors_of
from drivegen.evaluators.versions import version_named
from drivegen.models.checkpoints import export, read_checkpoint
from drivegen.models.cpu.memory import keep_freed_memory
from drivegen.models.learning import Cache, Learner
from drivegen.scripts.application import build, metric_of, path_of, settings_of, typed_command, typed_keys
from drivegen.scripts.caching import fill_cache, with_cached
from drivegen.scripts.callbacks import BEST, LAST, Checkpoints
from drivegen.scripts.loggers import name_run, open_logger
from drivegen.scripts.planners import check_is_as_trained, find_own_code, make_planner
from drivegen.scripts.ranks import is_first_rank, make_trainer, on_ranks
from drivegen.scripts.run_folder import FINISHED, run_folder
from drivegen.scripts.teaching import teach
from drivegen.scripts.validation import LossValidation, PlanValidation, Validation, in_evaluation_mode


def run(config: DictConfig) -> None:
    find_own_code()
    name_run(config)
    version_named(metric_of(config))
    # A longer command chooses its steps' checkpoints and settings itself.
    if config.checkpoint is not None and typed_command() == "train":
        if parts := typed_keys() & {"model.tokenizer_checkpoint", "model.encoder"}:
            raise InputError(
                f"checkpoint= brings all the weights, so {min(parts)} would not count. Leave out one of the two."
            )
        check_is_as_trained(config.model, read_checkpoint(str(config.checkpoint)))
    out = path_of(config.out)
    with run_folder(out, settings_of(config), config.resume) if is_first_rank() else nullcontext():
        on_ranks(_train, config, out)


def _train(config: DictConfig, out: Path) -> None:
    keep_freed_memory()
    seed_everything(config.seed, workers=True, verbose=False)
    settings, last = settings_of(config), out / LAST if (out / LAST).exists() else None
    # Lightning would load a resumed run's weights too late for the cache, which is made with them.
    model = _make_model(config, start := last or config.checkpoint)
    fields, cache = _ready_fields(model, config, is_new=start is None)
    is_planner = hasattr(model, "plan")
    datamodule = build(config.datamodule, _partial_=True)(
        settings["data"],
        fields,
        sensors_of(model) if is_planner else fields,
        val_data=settings["val_data"],
        on_preload=partial(with_cached, model=model, config=config, cache=cache),
    )
    if hasattr(model, "set_vocabulary"):
        held_out = {token for _, tokens in datamodule.val_sets for token in tokens}
        teach(model, _training_sets(config), held_out, config.threads)
    checkpoints, loaders = Checkpoints(out, settings, config.checkpoint_steps), datamodule.val_dataloader()
    validation: Validation = LossValidation(loaders, checkpoints)
    if is_planner:
        evaluator = build(config.evaluator, _partial_=True)(model, [dataset for dataset, _ in datamodule.val_sets])
        validation = PlanValidation(evaluator, loaders, checkpoints)
    with open_logger(config, out, settings) as logger:
        options = {"limit_val_batches": 0, "enable_progress_bar": sys.stdout.isatty()}
        trainer = make_trainer(config, logger=logger or False, callbacks=[validation, checkpoints], **options)
        if last and trainer.is_global_zero:
            print(f"Resuming from {last}", flush=True)
        trainer.fit(model, datamodule=datamodule, ckpt_path=last, weights_only=True)
    _finish(trainer, model, validation, settings)


def _make_model(config: DictConfig, start: object) -> Any:
    model = make_planner(config.model, None if start is None else read_checkpoint(str(start)))
    if not isinstance(model, LightningModule):
        raise InputError(f"{type(model).__name__} has nothing to learn. Give it to `drivegen evaluate`.")
    if config.compile:
        # In place, which keeps the names of the weights.
        for part in model.children():
            part.compile()
    return model.train()


def _training_sets(config: DictConfig) -> list[Dataset]:
    return [Dataset(str(path)) for path in (config.data if isinstance(config.data, DictConfig) else [config.data])]


def _ready_fields(model: Any, config: DictConfig, is_new: bool) -> tuple[tuple[str, ...], Cache | None]:
    """Ready the model and its datasets for each other. Returns the Batch fields to load, and the model's cache."""
    fields = (*getattr(model, "sensors", ()), *getattr(model, "target_fields", ()))
    if not isinstance(model, Learner):
        return fields, None
    training = _training_sets(config)
    validating = [] if config.val_data is None else [Dataset(config.val_data)]
    for dataset in *training, *validating:
        model.check_dataset(dataset)
    if is_new:
        model.fetch_pretrained()
    if (cache := model.cache()) is None or config.datamodule.preload:
        return fields, cache
    # A planner validates as it will drive, on its sensors.
    for dataset in training if hasattr(model, "plan") else training + validating:
        fill_cache(dataset, model, cache, config)
    return (*cache.other_fields, FIELD_PREFIX + cache.key), cache


def _finish(trainer: Trainer, model: LightningModule, validation: Validation, settings: dict[str, Any]) -> None:
    out, best = validation.checkpoints.folder, validation.best
    if best["step"] is None:
        raise InputError(f"{out}: no step was trained. Give trainer.max_epochs and trainer.max_steps of 1 or more.")
    if isinstance(validation, PlanValidation):
        _save_results(trainer, model, validation, settings)
    if not trainer.is_global_zero:
        return
    if settings["export"]:
        export(read_checkpoint(out / BEST), (out / BEST).with_suffix(".safetensors"))
    record = {"steps": trainer.global_step, "best_epoch": best["epoch"], "best_step": best["step"]}
    with whole_file(out / FINISHED) as path:
        path.write_text(json.dumps(record | {"validation": best["means"]}, indent=1) + "\n")
    print(f"Wrote {out / BEST}")


def _save_results(
    trainer: Trainer, model: LightningModule, validation: PlanValidation, settings: dict[str, Any]
) -> None:
    """Leave the best weights' validation as a result that `drivegen compare` reads."""
    out, evaluations = validation.checkpoints.folder, validation.evaluator.evaluations
    if validation.best["step"] != trainer.global_step or not evaluations:
        trainer.strategy.barrier()
        read_checkpoint(out / BEST).load_into(model)
        with in_evaluation_mode(trainer, model.to(trainer.strategy.root_device)):
            evaluations = validation.evaluate(trainer)
    for number, evaluation in enumerate(evaluations):
        if trainer.is_global_zero and (results := evaluation.results()):
            folder = out / f"val{number}" if number else out
            folder.mkdir(exist_ok=True)
            results.save(folder, settings)
            results.show()
