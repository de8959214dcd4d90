"""The planner that a command's settings name."""

import sys
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from torch import nn

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.evaluators.measuring import sensors_of
from drivegen.models.checkpoints import TRUSTED_PACKAGE, Checkpoint
from drivegen.scripts.application import build, settings_of, typed_keys
from drivegen.scripts.run_folder import flat

OF_TRAINING_ALONE = {"learning_rate", "schedule", "optimizer", "pretrained", "labels"}
OF_TRAINING_ALONE |= {"encoder", "tokenizer_checkpoint", "critic", "cache_features", "cache_latents", "feature_dropout"}
OF_TRAINING_ALONE |= {"ema_decay", "drop", "box_weight", "crop_frames", "crop_pixels"}


def find_own_code() -> None:
    """Let `_target_` name a module in a --config-dir or in the working folder, after all that is installed."""
    folders = [source.path for source in HydraConfig.get().runtime.config_sources if source.schema == "file"]
    sys.path += [folder for folder in (*folders, str(Path.cwd())) if folder not in sys.path]


def check_reads_only_clip(planner: Any) -> None:
    if absent := sorted(set(sensors_of(planner)) - {"clip"}):
        raise InputError(
            f"{type(planner).__name__} reads {' and '.join(absent)}, and only the clip is generated. "
            "Give a planner that reads the clip alone, such as LTF trained with model.camera=clip."
        )


def ready_to_plan(planner: Any, dataset: Dataset, device: torch.device, precision: str = "32-true") -> Any:
    if not isinstance(planner, nn.Module):
        return planner
    from drivegen.models.planners.learned import LearnedPlanner

    if isinstance(planner, LearnedPlanner):
        planner.eval().check_dataset(dataset)
        planner.freeze_for_planning(device, precision)
    return planner.eval().to(device)


def untrained_notes(planner: Any, config: DictConfig) -> list[str]:
    """Someone else's class may load its own weights."""
    is_ours = isinstance(planner, nn.Module) and type(planner).__module__.startswith(TRUSTED_PACKAGE)
    return ["the weights are untrained, as no checkpoint= was given"] if is_ours and not config.checkpoint else []


def check_is_as_trained(model: DictConfig, checkpoint: Checkpoint) -> None:
    """A default of `model=` must not take the place of what the weights were trained with. A typed setting may."""
    typed = typed_keys()
    trained, given = (dict(flat({"model": each})) for each in (checkpoint.config.get("model", {}), settings_of(model)))
    targets = {str(each.pop("model._target_", None)) for each in (trained, given)}
    if is_generator := all(target.startswith("drivegen.models.generator.") for target in targets):
        # One of the two may have a refiner.
        trained = {key: value for key, value in trained.items() if key in given}
    if (is_generator or len(targets) == 1) and (
        changed := [
            f"{key}={value}".replace(" ", "")
            for key, value in trained.items()
            if given.get(key) != value and key not in typed and key.rpartition(".")[2] not in OF_TRAINING_ALONE
        ]
    ):
        raise InputError(
            f"{checkpoint.path}: was trained with {some_of(changed)}. Give those too, or leave out model=."
        )


def make_planner(model: DictConfig | None, checkpoint: Checkpoint | None) -> Any:
    """With both, the model is the config's and the weights are the checkpoint's."""
    if checkpoint is None:
        assert model is not None
        return build(model)
    if model is None:
        return checkpoint.build()
    if not isinstance(planner := build(model), nn.Module):
        raise InputError(f"{type(planner).__name__} has no weights for {checkpoint.path}. Leave out one of the two.")
    return checkpoint.load_into(planner)
