"""Runs a command's work on each of its devices, and makes their Lightning trainers.

Lightning's own launcher would run the whole command line again in each process, and with it a whole sweep.
Lightning is imported only when a trainer is made, as that takes seconds.
"""

from __future__ import annotations

import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from typing import TYPE_CHECKING, Any

import torch
from omegaconf import DictConfig, OmegaConf

from drivegen.datamodules.errors import InputError, check_number, reading
from drivegen.models.precision import precision_for
from drivegen.scripts.application import build, settings_of

if TYPE_CHECKING:
    from lightning import Trainer

type Work = Callable[..., None]


def on_ranks(work: Work, config: DictConfig, *arguments: Any) -> None:
    """Call `work(config, *arguments)` once a device. Under torchrun or srun, this process is one rank already."""
    count = _device_count(config)
    if config.trainer.precision == "auto":
        config.trainer.precision = precision_for("auto", torch.device(config.device))
    if count == 1 or _is_launched():
        _do(work, config, *arguments)
        return
    refusals = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = port, count, refusals, work, settings_of(config), arguments
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    try:
        torch.multiprocessing.spawn(_run_rank, shared, count)
    except (torch.multiprocessing.ProcessExitedException, torch.multiprocessing.ProcessRaisedException):
        if refusals.empty():
            raise
        raise InputError(refusals.get()) from None


def rank() -> int:
    """Before there is a trainer to ask."""
    return int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")))


def is_first_rank() -> bool:
    return rank() == 0


def make_trainer(config: DictConfig, **arguments: Any) -> Trainer:
    from lightning.fabric.plugins.environments import LightningEnvironment

    _quieten_lightning()
    accelerator, _, index = config.device.partition(":")
    count = _device_count(config)
    if index and count == 1:
        arguments["devices"] = [int(index)]
    if not _is_launched():
        arguments["plugins"] = [LightningEnvironment()]
    fixed = {"enable_checkpointing": False, "enable_model_summary": False, "use_distributed_sampler": False}
    if ours := sorted(
        config.trainer.keys() & {"accelerator", "val_check_interval", *fixed, *arguments} - {"devices", "callbacks"}
    ):
        raise InputError(f"trainer.{ours[0]} is set by the command itself. Leave it out.")
    check_number(
        "trainer.accumulate_grad_batches", config.trainer.get("accumulate_grad_batches", 1), 1, 10**6, whole=True
    )
    trainer = build(config.trainer, _partial_=True)
    arguments["callbacks"] = [*arguments.get("callbacks", ()), *trainer.keywords.get("callbacks", ())]
    with reading("trainer", "Lightning's settings", "Correct them."):
        return trainer(accelerator=accelerator, **fixed, **arguments)


def torch_device(name: object) -> torch.device:
    """For a command that runs on one device, without a trainer."""
    _checked_count(str(name), 1)
    return torch.device(str(name))


def _device_count(config: DictConfig) -> int:
    return _checked_count(str(config.device), config.trainer.devices)


def _checked_count(device: str, count: Any) -> int:
    accelerator, _, index = device.partition(":")
    if not (type(count) is int and count >= 1):
        raise InputError(f"trainer.devices is {count!r}. Give a whole number from 1.")
    if device != "cpu" and not (accelerator == "cuda" and (not index or (index.isdigit() and count == 1))):
        raise InputError(f"device is {device!r}. Give cpu, cuda or, with trainer.devices=1, cuda:N.")
    if accelerator == "cuda" and int(index or 0) + count > (visible := torch.cuda.device_count()):
        raise InputError(
            f"device={device} and trainer.devices={count} were asked for, but {visible} CUDA GPUs are visible. "
            "Ask for fewer, or use device=cpu."
        )
    return count


def _do(work: Work, *arguments: Any) -> None:
    try:
        work(*arguments)
    except SystemExit as stop:
        # Lightning's answer to SIGTERM, which would pass for success.
        if stop.code is None:
            raise InputError("it was told to stop before its end. Run the same command again to go on.") from None
        raise


def _is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1


def _run_rank(
    number: int, port: int, count: int, refusals: SimpleQueue[str], work: Work, settings: dict[str, Any], arguments: Any
) -> None:
    # With LOCAL_RANK set, Lightning starts no processes of its own.
    os.environ.update(LOCAL_RANK=str(number), RANK=str(number), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    try:
        _do(work, OmegaConf.create(settings), *arguments)
    except InputError as error:
        refusals.put(str(error))
        sys.exit(1)


def _quieten_lightning() -> None:
    """Its tips and guesses are about settings that the config has made on purpose."""
    from lightning.fabric.utilities.warnings import PossibleUserWarning

    for name in "lightning", "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", r".*(LeafSpec|GPU available but not used|have no `validation_step`)")
