"""Runs a subcommand as a Hydra application, and words its failures."""

import errno
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import CompactHydraException, InstantiationException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drivegen.datamodules.errors import InputError, some_of

SWITCHES = {
    "subset",
    "clips",
    "submission",
    "compile",
    "export",
    "overlay",
    "resume",
    "render",
    "lossless",
    "fvd",
    "shorten",
    "preload",
}
COUNTS = {"workers": 0, "batch_size": 1, "scenes": 1, "threads": 1, "samples": 0, "seed": 0, "poses": 8}
SWEEPS = ".sweeps"
NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# These prepare their own data if given none.
ON_THE_TOWN = "demo", "repair", "align"
PATHS = {
    "out",
    "data",
    "plans",
    "root",
    "maps",
    "filter",
    "checkpoint",
    "val_data",
    "results",
    "baseline",
    "generated",
    "real",
    "vocabulary",
    "labels",
    "videos",
    "generator",
    "planner",
    "cache",
    "weights",
    "train_data",
}


def run_application(command: str, arguments: list[str]) -> None:
    """Compose `conf/<command>.yaml` with the arguments, and hand it to `scripts/<command>.py`."""
    # Hydra then raises its errors in place of printing them at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    options, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    if unknown:
        raise InputError(f"there is no option {unknown[0]}. Settings are written key=value; --help lists them.")
    if options.multirun:
        _claim_sweep_folder(list(map(_with_path_quoted, options.overrides)))
    sys.argv = [sys.argv[0], *map(_with_path_quoted, arguments)]
    hydra.main("pkg://drivegen.conf", command)(_run_job)()


def settings_of(config: DictConfig) -> dict[str, Any]:
    """The config as plain values, to record beside a result."""
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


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


def one_line(error: BaseException, command: str, out: object = "out=") -> str | None:
    """What to tell the user, or None for a bug, which keeps its traceback."""
    if isinstance(error, InstantiationException) and isinstance(error.__cause__, InputError):
        error = error.__cause__
    lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
    match error:
        case _ if _is_for_lack_of_space(error):
            message = f"{out}: there is no room to write more. Make some, and run the same command again."
        case InputError():
            message = " ".join(lines)
        case MissingConfigException(options=[_, *_] as options):
            message = f"{lines[0]}. Give one of {', '.join(options)}."
        case OverrideParseException(override=word):
            message = (
                f"""cannot read {word!r}. Write key=value, and "key='value'" if the value has unusual characters."""
            )
        case CompactHydraException() if lines[0].startswith("Ambiguous value"):
            message = f"{lines[0]}. Add -m to sweep over its values, or write a list as [a,b]."
        case InstantiationException():
            message = " ".join(lines[:2])
        case CompactHydraException() | OmegaConfBaseException():
            message = f"{lines[0].rstrip('.')}. `drivegen {command} --help` lists the settings."
        case OSError(strerror=str(cause)):
            message = f"{error.filename or 'writing'}: {cause}. Check the path, its permissions and the free space."
        case _:
            return None
    return f"drivegen {command}: {message}"


def _is_for_lack_of_space(error: BaseException | None) -> bool:
    """Libraries raise errors of their own from it, and NumPy's has no number."""
    if isinstance(error, OSError) and (error.errno in NO_SPACE or re.search(r"requested and \d+ written", str(error))):
        return True
    return error is not None and _is_for_lack_of_space(error.__context__)


def _with_path_quoted(word: str) -> str:
    """Hydra's grammar would refuse `plans (1).npz` or `é`, and read the folder `007` as 7. A comma still sweeps."""
    key, _, value = word.partition("=")
    if key.rpartition(".")[2] in PATHS and value != "null" and not re.search(r"""^$|^["'[{]|,""", value):
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return word


def _claim_sweep_folder(words: list[str]) -> None:
    """Jobs are numbered by what is swept, so another sweep's would land among them. The same sweep may go on."""
    overrides = OverridesParser.create().parse_overrides(words)
    swept = "\n".join(str(each.input_line) for each in overrides if each.is_sweep_override())
    for out in [
        path_of(each.value()) for each in overrides if each.key_or_group == "out" and not each.is_sweep_override()
    ]:
        record = out / SWEEPS / "swept.txt"
        if any(out.glob("[!.]*")) and not (record.exists() and record.read_text() == swept):
            raise InputError(
                f"{out}: already holds other files than this sweep's. Give other jobs a new out=; compare takes both."
            )
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(swept)


def _run_job(config: DictConfig) -> None:
    job = HydraConfig.get()
    command, is_sweep = str(job.job.config_name), job.mode == RunMode.MULTIRUN
    try:
        if missing := sorted(OmegaConf.missing_keys(config)):
            raise InputError(
                f"{some_of([f'{key}=' for key in missing])} must be given. See `drivegen {command} --help`."
            )
        _check_values(settings_of(config), {"out", "plans", "root"} | (set() if command in ON_THE_TOWN else {"data"}))
        if is_sweep:
            config.out = str(path_of(config.out) / str(job.job.num))
        import_module(f"drivegen.scripts.{command}").run(config)
    except Exception as error:
        # In a sweep, Hydra runs the other jobs and then says which one failed.
        if is_sweep or (message := one_line(error, command, config.out)) is None:
            raise
        sys.exit(message)


def _check_values(settings: dict[str, Any], required: set[str], prefix: str = "") -> None:
    """Hydra checks no types: it leaves `subset=no` as text, which would count as true."""
    for key, value in settings.items():
        if isinstance(value, dict):
            # The keys of a mixture, of named results and of someone else's class mean what they like.
            if key not in PATHS and value.get("_target_", "drivegen.").startswith("drivegen."):
                _check_values(value, required, f"{prefix}{key}.")
        elif key in SWITCHES and not isinstance(value, bool):
            raise InputError(f"{prefix}{key} is {value!r}. Give true or false.")
        elif key in COUNTS and value is not None and not (type(value) is int and value >= COUNTS[key]):
            raise InputError(f"{prefix}{key} is {value!r}. Give a whole number from {COUNTS[key]}.")
        elif key in PATHS and (value == "" or (value is None and key in required)):
            raise InputError(f"{prefix}{key} is empty. Give a path.")
