"""Fills a dataset's cache for a model that is about to be trained."""

from typing import Any

import torch
from filelock import FileLock
from lightning.fabric.utilities import move_data_to_device
from omegaconf import DictConfig
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.caching import cache_path, write_cache
from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.progress import with_progress
from drivegen.models.learning import Cache, Learner
from drivegen.models.precision import autocast
from drivegen.scripts.ranks import torch_device

BATCH_SIZE = 8


def fill_cache(dataset: Dataset, model: Learner, cache: Cache, config: DictConfig) -> None:
    """The first rank or run to come does the work, and others wait for it."""
    device = torch_device(config.device)
    if (path := cache_path(dataset, cache.key)).exists():
        return
    loader = scene_loader(dataset, cache.fields, BATCH_SIZE, config.datamodule.workers)
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if not path.exists():
            model.to(device)
            batches = with_progress(loader, f"Caching {dataset.folder.name}", len(loader))
            rows = (_computed(move_data_to_device(batch, model.device), model, cache, config) for batch in batches)
            write_cache(path, len(dataset), (each.cpu().numpy() for each in rows))
            model.cpu()


def with_cached(batch: Batch, model: Learner, config: DictConfig, cache: Cache | None) -> Batch:
    """As it would be read with the cache on disk, which preloaded scenes have no use for."""
    if cache is None:
        return batch
    unread: dict[str, Any] = dict.fromkeys(set(cache.fields) - set(cache.other_fields))
    cached = _computed(batch, model, cache, config)
    return batch._replace(cached=cached.float() if cached.is_floating_point() else cached, **unread)


def _computed(batch: Batch, model: Learner, cache: Cache, config: DictConfig) -> Tensor:
    with torch.no_grad(), autocast(model.device, config.trainer.precision):
        computed = cache.compute(batch)
    return computed.half() if computed.is_floating_point() else computed
