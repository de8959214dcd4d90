"""The videos that `coeval` compares, and the step that makes each."""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose
from omegaconf import DictConfig

from drivegen.datamodules.clips.asking import Asked
from drivegen.datamodules.clips.settings import ClipSettings, clip_settings_of
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.outside_video import ClipFolder, clip_stamps
from drivegen.datamodules.sources.town.source import Town, town_of
from drivegen.evaluators.coevaluation import CEILING, FLOOR, MATCHED, TRUE
from drivegen.scripts.application import as_list, path_of, settings_of
from drivegen.scripts.steps import Steps

GENERATED = MATCHED, "no_boxes", "no_map", "no_weather", "no_time", "rain", "night"


class Variant(NamedTuple):
    command: str | None = None  # None for the real video
    settings: dict[str, Any] | None = None

    def dataset(self, name: str, real: str, steps: Steps) -> str | Path:
        if self.command is None:
            return real
        choices = ["source=town"] if self.command == "prepare" else []
        return steps.run(self.command, f"video-{name}", *choices, **self.settings or {})


def variants_of(config: DictConfig, real: Dataset) -> dict[str, Variant]:
    generating = {"data": config.data, "checkpoint": config.generator, "seed": config.seed} | settings_of(
        config.generate
    )
    conditions = {name: _conditions("logged" if name == MATCHED else name) for name in GENERATED}
    swept, clip = _swept(config.sweep), clip_settings_of(real)
    known = {CEILING: Variant(), FLOOR: Variant("generate", {"data": config.data, "videos": FLOOR})}
    for name, asked in (conditions | swept).items():
        known[name] = Variant("generate", generating | {"conditions": asdict(asked) | {"drop": list(asked.drop)}})
    if town := town_of(real):
        shown = {name: conditions[name] for name in ("rain", "night")} | swept
        known |= {TRUE + name: Variant("prepare", _town_under(town, clip, asked)) for name, asked in shown.items()}
    names = list(known) if config.variants is None else as_list(config.variants)
    if unknown := [name for name in names if not isinstance(name, str) or name not in known]:
        raise InputError(f"There is no variant {unknown[0]!r} of {real.folder}. Give any of {', '.join(known)}.")
    # A predicted drop is from generated video to generated video.
    if (town and swept) or any(TRUE + name in names for name in names):
        names.append(MATCHED)
    chosen = {name: variant for name, variant in known.items() if name in names or name.removeprefix(TRUE) in swept}
    for folder in map(path_of, as_list(config.videos)):
        if (name := folder.absolute().name) in known | chosen:
            raise InputError(f"{folder}: there is a variant named {name} already. Rename the folder.")
        # Both refuse now what would fail after hours of other variants.
        clip_stamps(folder), ClipFolder(folder, real.tokens, clip)
        chosen[name] = Variant("generate", {"data": config.data, "videos": folder.absolute()})
    if not chosen:
        raise InputError("variants= is empty. Give some, or videos=.")
    return chosen


def _town_under(town: Town, clip: ClipSettings, asked: Asked) -> dict[str, Any]:
    """What `prepare` needs to render the same scenes under another sky."""
    town = replace(town, weather=asked.weather or town.weather)
    if asked.sun_elevation_deg is not None:
        town = replace(town, hour=None, sun_elevation_deg=asked.sun_elevation_deg)
    return {"source": asdict(town), "clip": asdict(clip), "view": None, "lidar": None}


def _conditions(name: str) -> Asked:
    return Asked(**settings_of(compose("generate", [f"conditions={name}"]).conditions))


def _swept(sweep: DictConfig | None) -> dict[str, Asked]:
    if sweep is None:
        return {}
    if as_list(sweep.weather) and not as_list(sweep.sun_elevation_deg):
        raise InputError("sweep.weather is tried at each of sweep.sun_elevation_deg, which is empty. Give some.")
    grid = product(as_list(sweep.weather) or [None], as_list(sweep.sun_elevation_deg))
    skies = [Asked(weather=weather, sun_elevation_deg=sun) for weather, sun in grid]
    return {f"{sky.weather or 'logged'}_sun{sky.sun_elevation_deg:+g}": sky for sky in skies}
