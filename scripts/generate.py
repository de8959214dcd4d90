"""`drivegen generate`: a dataset's scenes, with generated video."""

from importlib.metadata import version
from typing import Any

from omegaconf import DictConfig

from drivegen.datamodules.clips.asking import Asked
from drivegen.datamodules.clips.settings import clip_settings_of
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import digest
from drivegen.datamodules.outside_video import ClipFolder, OtherScenes, clip_stamps
from drivegen.datamodules.regeneration import Film, regenerate
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.filming import Filming, ready_to_film
from drivegen.models.generator.generator import Generator
from drivegen.models.generator.refined import RefinedGenerator
from drivegen.models.generator.sampling import Sampling
from drivegen.models.learning import fingerprint
from drivegen.models.precision import precision_for
from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.ranks import torch_device

WRONG_SCENE = "wrong_scene"


def run(config: DictConfig) -> None:
    dataset, out, settings = Dataset(config.data), path_of(config.out), settings_of(config)
    asked, clip = Asked(**settings["conditions"]), clip_settings_of(dataset)
    film: Film
    record: dict[str, Any]
    if config.videos is None:
        film, record = _filming(config, dataset, asked)
    elif config.videos == WRONG_SCENE:
        film, record = OtherScenes(dataset), {"videos": WRONG_SCENE}
    else:
        folder = path_of(config.videos)
        record = {"videos": folder.absolute().name, "files": digest(clip_stamps(folder))}
        film = ClipFolder(folder, dataset.tokens, clip)
    record |= {"conditions": settings["conditions"], "drivegen": version("drivegen")}
    manifest = regenerate(dataset, out, film, asked, clip, record, config.ray, config.device)
    print(f"Generated {manifest.scenes} clips in {out}")


def _filming(config: DictConfig, dataset: Dataset, asked: Asked) -> tuple[Film, dict[str, Any]]:
    device, sampling = torch_device(config.device), Sampling(config.steps, config.guidance, config.seed)
    precision = precision_for(config.precision, device)
    generator = read_checkpoint(str(config.checkpoint)).build_a(Generator)
    generator.check_dataset(dataset)
    if isinstance(generator, RefinedGenerator):
        generator.refines = config.refine
    if asked.places_sun and asked.hour is None and not generator.encoder.reads_sun:
        raise InputError(f"{config.checkpoint}: reads the clock and not the sun. Give conditions.hour.")
    record = {key: config[key] for key in ("steps", "guidance", "refine", "seed")} | {"precision": precision}
    # The weights stand for the checkpoint, whose file may have changed before a run is resumed.
    record |= {"checkpoint": path_of(config.checkpoint).name, "weights": fingerprint(generator)}
    return Filming(
        ready_to_film(generator, device, precision), sampling, asked.drop, precision, config.batch_size
    ), record
