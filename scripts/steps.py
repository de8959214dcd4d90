"""Runs commands as the steps of a longer one. A step's folder is named by all that decides it, so none runs twice."""

import inspect
import io
import pkgutil
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hydra import compose
from omegaconf import DictConfig, OmegaConf

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.folders import digest, file_digest, is_finished
from drivegen.datamodules.manifest import MANIFEST
from drivegen.datamodules.outside_video import clip_stamps
from drivegen.evaluators.summary import SUMMARY
from drivegen.models.checkpoints import checkpoint_path
from drivegen.scripts.application import CHECKPOINTS, DATASETS, PART_CHECKPOINTS, path_of, settings_of
from drivegen.scripts.run_folder import FINISHED


@dataclass(frozen=True)
class Steps:
    folder: Path
    device: str

    def run(self, command: str, name: str, *choices: str, **settings: Any) -> Path:
        """As `drivegen COMMAND CHOICES`, with `settings` merged in. Returns the step's output folder."""
        config = compose(command, [*choices, "out=unset"])
        for key, value in settings.items():
            OmegaConf.update(config, key, _literal(value), force_add=isinstance(value, dict))
        key = digest([command, identity(settings_of(config)), version("drivegen")])
        out = self.folder.absolute() / f"{name}-{key[:10]}"
        if not _has_finished(command, out):
            print(f"{command} {name}", file=sys.stderr, flush=True)
            config.out, config.device = _literal(out), self.device
            with redirect_stdout(io.StringIO()):
                import_module(f"drivegen.scripts.{command}").run(config)
        return out


def steps_of(config: DictConfig) -> Steps:
    return Steps(path_of(config.out) / "steps" if config.cache is None else path_of(config.cache), config.device)


def identity(settings: dict[str, Any]) -> dict[str, Any]:
    """With what each path holds in place of the path."""

    def of(key: str, value: Any) -> Any:
        match key, value:
            case "data", dict():
                return [(of(key, path), weight) for path, weight in value.items()]
            case _, str() if key in DATASETS:
                return digest(Dataset(value).manifest.seals)
            case _, str() if key in CHECKPOINTS or (key in PART_CHECKPOINTS and path_of(value).is_file()):
                return file_digest(checkpoint_path(value))
            case "_target_", str() if not value.startswith(("drivegen.", "lightning.")):
                return f"{value} {_source_digest(value)}"
            case "videos", str() if path_of(value).exists():
                return digest(clip_stamps(path_of(value)))
            case "checkpoint", list():
                return [of(key, str(each)) for each in value]
            case _, dict():
                return identity(value)
        return value

    return {key: of(key, value) for key, value in settings.items()}


def _source_digest(target: str) -> str | None:
    """Of the file that defines a user's own class, so that editing it runs its steps again."""
    with suppress(ImportError, AttributeError, TypeError, ValueError, OSError):
        return file_digest(Path(inspect.getfile(pkgutil.resolve_name(target))))
    return None


def _has_finished(command: str, out: Path) -> bool:
    if command == "train":
        return (out / FINISHED).exists()
    return is_finished(out, MANIFEST if command in ("prepare", "generate") else SUMMARY)


def _literal(value: Any) -> Any:
    """OmegaConf would read ${...} in a path as an instruction."""
    if isinstance(value, dict):
        return {str(key): _literal(each) for key, each in value.items()}
    return str(value).replace("${", r"\${") if isinstance(value, str | Path) else value
