"""Runs a subcommand as a Hydra application."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate
from omegaconf import DictConfig, ListConfig, OmegaConf

from drivegen.datamodules.errors import AlreadyFinishedError, InputError, some_of
from drivegen.scripts.failures import one_line
from drivegen.scripts.sweeps import claim_sweep_folder

SWITCHES = {"subset", "clips", "submission", "compile", "export", "overlay", "resume", "render", "lossless", "fvd"}
SWITCHES |= {"shorten", "preload", "latent", "pretrained", "decoder_reads_view", "offline", "reads_status"}
SWITCHES |= {"sketches", "cache_features", "cache_latents", "refine"}
# Each one's least value.
COUNTS = {"workers": 0, "batch_size": 1, "scenes": 1, "threads": 1, "samples": 0, "seed": 0, "poses": 8, "changes": 0}
COUNTS |= {"checkpoint_steps": 0, "steps": 1}
CHOSEN_IF_NULL = "workers", "batch_size", "threads"
# These prepare their own data if given none.
ON_THE_TOWN = "demo", "repair", "align"
DATASETS = {"data", "val_data", "train_data", "day", "rain", "night"}
CHECKPOINTS = {"checkpoint", "generator", "planner", "reference"}
# A trained model's settings name these too, when the files may be long gone.
PART_CHECKPOINTS = {"encoder", "tokenizer_checkpoint", "critic"}
PATHS = DATASETS | CHECKPOINTS | PART_CHECKPOINTS | {"out", "plans", "root", "maps", "filter", "results", "baseline"}
PATHS |= {"generated", "real", "vocabulary", "labels", "videos", "cache", "weights"}


def run_application(command: str, arguments: list[str]) -> None:
    """Compose `conf/<command>.yaml` with the arguments, and hand it to `scripts/<command>.py`."""
    # Hydra then raises its errors in place of printing them at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    options, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    if unknown:
        raise InputError(f"there is no option {unknown[0]}. Settings are written key=value; --help lists them.")
    if any(word.startswith("conditions=[") for word in options.overrides):
        raise InputError("conditions= takes one name. Add to it, as in conditions=night conditions.weather=rain.")
    if options.multirun:
        claim_sweep_folder(list(map(_with_path_quoted, options.overrides)))
    sys.argv = [sys.argv[0], *map(_with_path_quoted, arguments)]
    hydra.main("pkg://drivegen.conf", command)(_run_job)()


def settings_of(config: DictConfig) -> dict[str, Any]:
    """The config as plain values, to record beside a result."""
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def typed_command() -> str:
    """Which the steps of a longer command share."""
    return str(HydraConfig.get().job.config_name)


def is_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def typed_keys() -> set[str]:
    """Of the settings on the command line."""
    return {word.lstrip("+").partition("=")[0] for word in HydraConfig.get().overrides.task}


def path_of(value: object) -> Path:
    """Not every shell expands the ~ of key=~/folder."""
    return Path(str(value)).expanduser()


def as_list(value: Any) -> list[Any]:
    """Of a setting that may be null, one value or a list."""
    return list(value) if isinstance(value, ListConfig) else [] if value is None else [value]


def build(config: DictConfig, **arguments: Any) -> Any:
    """Make the object that a config names. It is the user's own config, so it may name their own classes."""
    try:
        return instantiate(config, **arguments, _convert_="all", _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS)
    except TypeError as error:
        if unknown := re.search(r"unexpected keyword argument ('\w+')", str(error)):
            raise InputError(f"{config._target_} has no setting {unknown[1]}. --help lists them.") from error
        raise


def _with_path_quoted(word: str) -> str:
    """Hydra's grammar would refuse `plans (1).npz` or `é`, and read the folder `007` as 7. A comma still sweeps."""
    key, _, value = word.partition("=")
    if key.rpartition(".")[2] in PATHS and value != "null" and not re.search(r"""^$|^["'[{]|,""", value):
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return word


def _run_job(config: DictConfig) -> None:
    job, command = HydraConfig.get(), typed_command()
    try:
        if missing := sorted(OmegaConf.missing_keys(config)):
            raise InputError(
                f"{some_of([f'{key}=' for key in missing])} must be given. See `drivegen {command} --help`."
            )
        _check_values(settings_of(config), {"out", "plans", "root"} | (set() if command in ON_THE_TOWN else {"data"}))
        if is_sweep():
            config.out = str(path_of(config.out) / str(job.job.num))
        import_module(f"drivegen.scripts.{command}").run(config)
    except Exception as error:
        if is_sweep() and isinstance(error, AlreadyFinishedError):
            print(f"{config.out} is finished already")
            return
        # In a sweep, Hydra runs the other jobs and then says which one failed.
        if is_sweep() or (message := one_line(error, command, config.out)) is None:
            raise
        sys.exit(message)


def _check_values(settings: dict[str, Any], required: set[str], prefix: str = "") -> None:
    """Hydra checks no types: it leaves `subset=no` as text, which would count as true."""
    for key, value in settings.items():
        if isinstance(value, dict):
            # The keys of a mixture, of named results and of someone else's class mean what they like.
            if key not in PATHS and value.get("_target_", "drivegen.").startswith("drivegen."):
                _check_values(value, required, f"{prefix}{key}.")
        elif key in SWITCHES and not all(isinstance(each, bool) for each in _values_of(prefix, value)):
            raise InputError(f"{prefix}{key} is {value!r}. Give true or false.")
        elif key in COUNTS and not all(_is_count(key, each) for each in _values_of(prefix, value)):
            raise InputError(f"{prefix}{key} is {value!r}. Give a whole number from {COUNTS[key]}.")
        elif key == "ray" and not isinstance(value, str | None):
            raise InputError(f"ray is {value!r}. Give auto, HOST:PORT or null.")
        elif key in PATHS and (value == "" or (value is None and key in required)):
            raise InputError(f"{prefix}{key} is empty. Give a path.")


def _values_of(prefix: str, value: Any) -> list[Any]:
    """The families of `align` have lists of values to try."""
    return value if isinstance(value, list) and prefix.startswith(("learned.", "rule_based.")) else [value]


def _is_count(key: str, value: object) -> bool:
    return key in CHOSEN_IF_NULL if value is None else type(value) is int and value >= COUNTS[key]


def metric_of(config: DictConfig) -> str:
    """The name that `metric=` chose. Its folder also holds the evaluator's other measures."""
    if "name" not in config.metric:
        raise InputError("metric= chooses the version of the score. Give pdms or epdms.")
    return config.metric.name
