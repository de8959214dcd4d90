"""`drivegen generate`: a dataset's scenes, with generated video."""

from importlib.metadata import version

from omegaconf import DictConfig

from drivegen.datamodules.clips.asking import Asked
from drivegen.datamodules.clips.settings import ClipSettings
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.regeneration import regenerate
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.filming import Filming
from drivegen.models.generator.generator import Generator
from drivegen.models.generator.sampling import Sampling
from drivegen.models.learning import PRECISIONS, fingerprint
from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.ranks import torch_device


def run(config: DictConfig) -> None:
    settings, device = settings_of(config), torch_device(config.device)
    asked, sampling = Asked(**settings["conditions"]), Sampling(config.steps, config.guidance, config.seed)
    if config.precision not in PRECISIONS:
        raise InputError(f"precision is {config.precision!r}. Give one of {', '.join(PRECISIONS)}.")
    dataset, out = Dataset(config.data), path_of(config.out)
    generator = read_checkpoint(str(config.checkpoint)).build_a(Generator)
    generator.check_dataset(dataset)
    if asked.places_sun and asked.hour is None and not generator.encoder.reads_sun:
        raise InputError(f"{config.checkpoint}: reads the clock and not the sun. Give conditions.hour.")
    # The weights stand for the checkpoint, whose file may have changed before a run is resumed.
    record = {key: settings[key] for key in ("conditions", "steps", "guidance", "seed", "precision")}
    record |= {
        "checkpoint": path_of(config.checkpoint).name,
        "weights": fingerprint(generator),
        "drivegen": version("drivegen"),
    }
    filming = Filming(generator.to(device), sampling, asked.drop, config.precision, config.batch_size)
    frames, height, width = generator.shape.clip
    manifest = regenerate(dataset, out, filming, asked, ClipSettings(frames, width, height), record)
    print(f"Generated {manifest.scenes} clips in {out}")
