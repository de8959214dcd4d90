"""Fills a dataset's cache for a model that is about to be trained."""

import torch
from filelock import FileLock
from lightning.fabric.utilities import move_data_to_device
from omegaconf import DictConfig

from drivegen.datamodules.clips.caching import FIELD_PREFIX, cache_path, write_cache
from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.progress import with_progress
from drivegen.models.learning import Cache, Learner, autocast
from drivegen.scripts.ranks import torch_device

BATCH_SIZE = 8


def fill_cache(dataset: Dataset, model: Learner, cache: Cache, config: DictConfig) -> None:
    """The first rank or run to come does the work, and others wait for it."""
    device = torch_device(config.device)
    if (path := cache_path(dataset, cache.key)).exists():
        return
    fields = list(cache.fields)
    if cache.reads:
        fill_cache(dataset, model, cache.reads, config)
        fields.append(FIELD_PREFIX + cache.reads.key)
    loader = scene_loader(dataset, fields, BATCH_SIZE, config.datamodule.workers)
    with (
        FileLock(path.with_name(f".{path.stem}.lock")),
        torch.no_grad(),
        autocast(device, config.trainer.precision),
    ):
        if not path.exists():
            model.eval().to(device)
            batches = with_progress(loader, f"Caching {dataset.folder.name}", len(loader))
            rows = (cache.compute(move_data_to_device(batch, model.device)).half().cpu().numpy() for batch in batches)
            write_cache(path, len(dataset), rows)
            model.train().cpu()
