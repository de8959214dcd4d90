"""Batches for training and validation, from one dataset or a weighted mix."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.loading import BatchLoader, Pick, rank_and_ranks, scene_loader
from drivegen.datamodules.clips.preloading import PreloadedLoader
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.clips.shards import SCENES_PER_SHARD
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number

# Scenes are shuffled among this many shards at a time, so that a stream from a URL needs only these at hand.
SHUFFLED_SHARDS = 64


class DriveDataModule(LightningDataModule):
    """`data` is a folder or URL, or several with their weights: the shares of the scenes that training draws.

    Validation uses `val_data`, or else `val_share` of the drives. A drive that validates is trained on in no dataset,
    so generated copies of its scenes cannot leak. `fields` and `val_fields` name the fields of a Batch to decode.
    With `preload`, training scenes are decoded once, go through `on_preload`, and stay on the device.
    """

    def __init__(
        self,
        data: str | Path | Mapping[str, float],
        fields: Sequence[str] = (),
        val_fields: Sequence[str] | None = None,
        val_data: str | Path | None = None,
        val_share: float = 0.1,
        batch_size: int = 32,
        workers: int = 0,
        seed: int = 0,
        preload: bool = False,
        on_preload: Callable[[Batch], Batch] = lambda batch: batch,
    ) -> None:
        super().__init__()
        self._preload, self._on_preload = preload, on_preload
        check_number("batch_size", batch_size, 1, 1 << 20, whole=True)
        if not isinstance(data, str | Path | Mapping):
            raise InputError(f"data is {data!r}. Give a folder, or a weight for each of several: {{a: 1, b: 0.5}}.")
        weights = dict(data) if isinstance(data, Mapping) else {str(data): 1.0}
        if not weights or not all(
            isinstance(weight, int | float) and 0 < weight < np.inf for weight in weights.values()
        ):
            raise InputError(f"data is {weights}. Give each dataset a weight above 0.")
        self._sets = [Samples(Dataset(path), fields) for path in weights]
        self._val_fields, self._batch_size, self._workers = (
            fields if val_fields is None else val_fields,
            batch_size,
            workers,
        )
        datasets = [samples.dataset for samples in self._sets]
        if val_data is not None:
            datasets = [Dataset(val_data)]
        held_out = [
            drive
            for drives in (set(dataset.manifest.drives) for dataset in datasets)
            # In a mix, a dataset of one drive is there to be trained on.
            if len(drives) > 1 or len(datasets) == 1
            for drive in (drives if val_data is not None else _held_out(drives, val_share))
        ]
        self.val_sets = [
            (dataset, [dataset.tokens[number] for number in rows])
            for dataset in datasets
            if len(rows := np.flatnonzero(np.isin(dataset.drives, held_out)))
        ]
        numbers = [np.flatnonzero(~np.isin(samples.dataset.drives, held_out)) for samples in self._sets]
        for samples, kept in zip(self._sets, numbers, strict=True):
            if not len(kept):
                raise InputError(
                    f"{samples.dataset.folder}: all its drives validate. Give other val_data or datamodule.val_share=0."
                )
            samples.check(kept)
        _check_alike(self._sets, numbers)
        self._numbers = numbers
        self._order = _TrainingOrder(
            [samples.dataset for samples in self._sets], numbers, list(weights.values()), batch_size, seed
        )

    def train_dataloader(self) -> BatchLoader | PreloadedLoader:
        if not len(self._order):
            raise InputError(
                f"There are too few training scenes for a batch of {self._batch_size} a rank. Lower batch_size."
            )
        if self._preload:
            device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
            return PreloadedLoader(self._sets, self._numbers, self._order, self._workers, device, self._on_preload)
        return BatchLoader(self._sets, self._order, self._workers, persistent=True)

    def val_dataloader(self) -> list[BatchLoader]:
        return [
            scene_loader(data, self._val_fields, self._batch_size, self._workers, tokens, persistent=True)
            for data, tokens in self.val_sets
        ]

    def state_dict(self) -> dict[str, Any]:
        """Where training stands. Loaders run ahead of it, so this asks the trainer."""
        if self.trainer is None:
            return {}
        return {
            "epoch": self._order.epoch,
            "batches_done": self.trainer.fit_loop.epoch_loop.batch_progress.state_dict()["current"]["processed"],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:
            self._order.resume(state_dict["epoch"], state_dict["batches_done"])


def _held_out(drives: set[str], share: float) -> list[str]:
    """By a hash of their names, so that every seed and every dataset of the same drives is split alike."""
    if not isinstance(share, int | float) or not 0 <= share < 1:
        raise InputError(f"val_share is {share!r}. Give a number from 0 to under 1.")
    ordered = sorted(drives, key=lambda drive: hashlib.sha256(drive.encode()).digest())
    return ordered[: max(1, round(share * len(ordered))) if share else 0]


def _check_alike(sets: Sequence[Samples], numbers: Sequence[np.ndarray]) -> None:
    def shapes(value: Any) -> Any:
        return [shapes(each) for each in value] if isinstance(value, tuple) else np.shape(value)

    firsts = [shapes(samples[kept[0]]) for samples, kept in zip(sets, numbers, strict=True)] if len(sets) > 1 else []
    for samples, first in zip(sets, firsts, strict=False):
        if first != firsts[0]:
            raise InputError(
                f"{samples.dataset.folder}: its pictures have other sizes than those of {sets[0].dataset.folder}. "
                "Prepare the datasets of a mix with the same settings."
            )


class _TrainingOrder:
    """An epoch's batches for this rank: a function of the seed and the epoch alone. All ranks get equally many."""

    def __init__(
        self, datasets: list[Dataset], numbers: list[np.ndarray], weights: list[float], batch_size: int, seed: int
    ) -> None:
        self._places = [dataset.places[kept] for dataset, kept in zip(datasets, numbers, strict=True)]
        self._numbers, self._batch_size, self._seed = numbers, batch_size, seed
        self._total = sum(map(len, numbers))
        self._counts = np.diff(np.round(np.cumsum([0, *weights]) / sum(weights) * self._total).astype(int))
        if not self._counts.all():
            raise InputError(f"{datasets[self._counts.argmin()].folder}: its weight draws no scene an epoch. Raise it.")
        self.epoch, self._resumed = 0, (0, 0)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def resume(self, epoch: int, batches_done: int) -> None:
        self._resumed = (epoch + 1, 0) if batches_done >= len(self) else (epoch, batches_done)
        self.epoch = self._resumed[0]

    def __len__(self) -> int:
        return self._total // (self._batch_size * rank_and_ranks()[1])

    def __iter__(self) -> Iterator[list[Pick]]:
        epoch, size = self.epoch, self._batch_size
        sources = np.random.default_rng([self._seed, epoch]).permutation(
            np.repeat(np.arange(len(self._counts)), self._counts)
        )
        numbers = np.zeros(self._total, int)
        for source, count in enumerate(self._counts):
            numbers[sources == source] = self._stream(source, epoch * count, count)
        first_batch = rank_and_ranks()[0] * len(self)
        for batch in range(self._resumed[1] if epoch == self._resumed[0] else 0, len(self)):
            rows = slice((first_batch + batch) * size, (first_batch + batch + 1) * size)
            yield list(zip(sources[rows].tolist(), numbers[rows].tolist(), strict=True))

    def _stream(self, source: int, first: int, count: int) -> np.ndarray:
        """A stretch of one dataset's endless run of shuffles, so that no scene returns before all have been drawn."""
        places, size = self._places[source], len(self._places[source])
        shard = np.unique(np.stack([places["log"], places["row"] // SCENES_PER_SHARD]), axis=1, return_inverse=True)[
            1
        ].ravel()
        passes = []
        for number in range(first // size, (first + count) // size + 1):
            random = np.random.default_rng([self._seed, source, number, 1])
            window = random.permutation(shard.max() + 1)[shard] // SHUFFLED_SHARDS
            passes.append(self._numbers[source][np.lexsort([random.random(size), window])])
        return np.concatenate(passes)[first % size :][:count]
