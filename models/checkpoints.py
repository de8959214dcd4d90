"""Checkpoints, ours and NAVSIM's. Loading one runs no code from it and fetches nothing."""

import json
import pickle
import pkgutil
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from drivegen.datamodules.errors import InputError, check_format_version, reading, some_of
from drivegen.datamodules.folders import whole_file
from drivegen.models.planners.official import from_official

FORMAT = "drivegen-checkpoint"
FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("weights")
TRUSTED_PACKAGE = "drivegen.models."
REMEDY = "Give a whole checkpoint from `drivegen train`, or NAVSIM's TransFuser, LTF or Ego Status MLP."


class Checkpoint(NamedTuple):
    path: Path
    config: dict[str, Any]  # the run's settings; of an official checkpoint, only `model`
    weights: dict[str, Tensor]

    def build(self) -> nn.Module:
        """The model that the checkpoint describes, with its weights, in evaluation mode."""
        with reading(self.path, "a checkpoint", REMEDY):
            if "model" not in self.config:
                raise InputError(
                    f"{self.path}: its tensors are not those of TransFuser, LTF or the Ego Status MLP. "
                    "If the model is yours, name its config with model= as well."
                )
            settings = dict(self.config["model"])
            target = settings.pop("_target_")
            # The name alone is not enough: drivegen.models.checkpoints.torch.load starts well too.
            kind = pkgutil.resolve_name(target) if target.startswith(TRUSTED_PACKAGE) else None
            if not (
                isinstance(kind, type) and kind.__module__.startswith(TRUSTED_PACKAGE) and issubclass(kind, nn.Module)
            ):
                raise InputError(
                    f"{self.path}: holds a {target}, and a checkpoint may only build drivegen's own models. "
                    "If the model is yours, name its config with model= as well."
                )
            return self.load_into(kind(**settings))

    def build_a[Model: nn.Module](self, kind: type[Model]) -> Model:
        if not isinstance(model := self.build(), kind):
            raise InputError(f"{self.path}: holds a {type(model).__name__}. Give the checkpoint of a {kind.__name__}.")
        return model

    def part(self, name: str) -> "Checkpoint":
        """With only the weights of the model's child of that name."""
        weights = {key.partition(".")[2]: each for key, each in self.weights.items() if key.startswith(f"{name}.")}
        return self._replace(weights=weights)

    def load_into[Model: nn.Module](self, model: Model) -> Model:
        """Of the model's `optional_parts`, one that only it or only the checkpoint has is passed over."""
        states = model.state_dict(), self.weights
        parts = [{name.partition(".")[0] for name in state} for state in states]
        passed = (parts[0] ^ parts[1]).intersection(getattr(model, "optional_parts", ()))
        ours, theirs = (
            {name: each.shape for name, each in state.items() if name.partition(".")[0] not in passed}
            for state in states
        )
        if odd := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
            raise InputError(
                f"{self.path}: {len(odd)} tensors are missing, extra or of another shape for a {type(model).__name__} "
                f"({some_of(odd)}). Give a checkpoint of this model."
            )
        model.load_state_dict(self.weights, strict=not passed)
        return model.eval()


def header(config: dict[str, Any]) -> dict[str, Any]:
    """What a Lightning checkpoint needs besides to be one of ours."""
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "config": config}


def export(checkpoint: Checkpoint, path: Path) -> None:
    """For sharing: half the size, and of the run's settings only those that name none of its data."""
    half = torch.finfo(torch.float16).max
    weights = {
        name: (tensor.half() if tensor.is_floating_point() and (tensor.abs() <= half).all() else tensor)
        .contiguous()
        .clone()
        for name, tensor in checkpoint.weights.items()
    }
    config = {key: checkpoint.config.get(key) for key in ("model", "seed")}
    record = header(config) | {"checksum": _checksum(config, weights)}
    with whole_file(path) as partial:
        partial.write_bytes(save(weights, {FORMAT: json.dumps(record)}))


def checkpoint_path(name: str | Path) -> Path:
    """A file of that name comes before the shipped weights of that name."""
    path, shipped = Path(name).expanduser(), {each.stem: each for each in SHIPPED.glob("*.safetensors")}
    if (path / "best.ckpt").is_file():
        raise InputError(f"{path}: is a run's folder. Give {path / 'best.ckpt'}.")
    if not path.is_file() and str(name) not in shipped:
        raise InputError(f"{path}: there is no such file. Give a checkpoint, or one of {', '.join(sorted(shipped))}.")
    return path if path.is_file() else shipped[str(name)]


def read_checkpoint(name: str | Path) -> Checkpoint:
    path = checkpoint_path(name)
    with reading(path, "a checkpoint", REMEDY):
        content = _read_exported(path) if path.suffix.lower() == ".safetensors" else read_torch_file(path)
        weights = content.get("state_dict", content) if isinstance(content, dict) else None
        if not (isinstance(weights, dict) and all(isinstance(tensor, Tensor) for tensor in weights.values())):
            raise ValueError("it has no state_dict of tensors")
        if content.get("format") != FORMAT:
            model, weights = from_official(weights)
            return Checkpoint(path, {"model": model} if model else {}, weights)
        check_format_version(path, content["format_version"], FORMAT_VERSION)
        return Checkpoint(path, dict(content["config"]), weights)


def _read_exported(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        weights = {name: file.get_tensor(name) for name in file.offset_keys()}
        record = json.loads((file.metadata() or {}).get(FORMAT, "{}"))
    if (
        record
        and record["format_version"] <= FORMAT_VERSION
        and record["checksum"] != _checksum(record["config"], weights)
    ):
        raise ValueError("it is damaged: wrong checksum")
    return record | {"state_dict": weights}


def _checksum(config: dict[str, Any], weights: dict[str, Tensor]) -> int:
    total = zlib.crc32(json.dumps(config, sort_keys=True).encode())
    for name, tensor in sorted(weights.items()):
        total = zlib.crc32(
            tensor.flatten().view(torch.uint8).numpy().data, zlib.crc32(f"{name}{tensor.dtype}".encode(), total)
        )
    return total


def read_torch_file(path: Path) -> Any:
    try:
        # PyTorch writes checksums, and does not read them.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("it is damaged: wrong checksum")
        return torch.load(path, "cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise ValueError("it holds more than tensors and plain values") from None
    except (zipfile.BadZipFile, RuntimeError, EOFError, IndexError, KeyError):
        raise ValueError("it is cut short, or not a PyTorch file") from None
