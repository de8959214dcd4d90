"""DataLoaders of batches. Which scene goes where is settled in the main process, so workers change nothing."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError

# Which dataset, and which of its scenes.
type Pick = tuple[int, int]
MAX_THREADS = 4


def rank_and_ranks() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


class _Batches(torch.utils.data.Dataset):
    def __init__(self, sets: Sequence[Samples]) -> None:
        self._sets = sets

    def __getitem__(self, picks: list[Pick]) -> Batch | InputError:
        try:
            # Decoders release the GIL. In a worker, PyTorch has one thread.
            threads = min(torch.get_num_threads(), MAX_THREADS) if self._sets[0].fields else 1
            with ThreadPoolExecutor(threads) as pool:
                return collated(list((pool.map if threads > 1 else map)(self._scene, picks)))
        except InputError as error:
            # Raised in a worker, it would come back wrapped in a traceback.
            return error

    def _scene(self, pick: Pick) -> Batch:
        return self._sets[pick[0]][pick[1]]


class BatchLoader(DataLoader):
    """Loads each list of picks as one Batch."""

    def __init__(
        self, sets: Sequence[Samples], picks: Iterable[list[Pick]], workers: int, persistent: bool = False
    ) -> None:
        super().__init__(
            _Batches(sets),
            batch_size=None,
            sampler=picks,
            num_workers=workers,
            persistent_workers=persistent and workers > 0,
            pin_memory=torch.cuda.is_available(),
            # Its own, so that loading draws nothing from the random numbers of training.
            generator=torch.Generator(),
        )

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        for batch in super().__iter__():
            if isinstance(batch, InputError):
                raise batch
            yield batch


def scene_loader(
    data: str | Path | Dataset,
    fields: Sequence[str],
    batch_size: int,
    workers: int = 0,
    tokens: Sequence[str] | None = None,
    persistent: bool = False,
) -> BatchLoader:
    """For evaluation: each scene once, in order. Under DDP each rank gets its own run of whole batches."""
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    samples = Samples(dataset, fields)
    numbers = np.arange(len(dataset)) if tokens is None else dataset.numbers_of(tokens)
    samples.check(numbers)
    return BatchLoader([samples], _InOrder(numbers, batch_size), workers, persistent)


class _InOrder:
    """Asks for its rank late, as a loader may be made before the ranks have met."""

    def __init__(self, numbers: np.ndarray, batch_size: int) -> None:
        self._numbers, self._batch_size = numbers, batch_size

    def _firsts(self) -> np.ndarray:
        rank, ranks = rank_and_ranks()
        return np.array_split(np.arange(0, len(self._numbers), self._batch_size), ranks)[rank]

    def __len__(self) -> int:
        return len(self._firsts())

    def __iter__(self) -> Iterator[list[Pick]]:
        for first in self._firsts():
            yield [(0, number) for number in self._numbers[first : first + self._batch_size].tolist()]


def collated(values: list[Any]) -> Any:
    match values[0]:
        case None:
            return None
        case str():
            return values
        case tuple() as first:
            return type(first)(*(collated(list(column)) for column in zip(*values, strict=True)))
    tensors = [torch.from_numpy(value) for value in values]
    if tensors[0].dtype == torch.uint8 and tensors[0].ndim >= 3 and tensors[0].stride(-3) == 1:
        # Pictures stay channels-last in memory, as they were decoded and as convolutions like them.
        return default_collate([tensor.movedim(-3, -1) for tensor in tensors]).movedim(-1, -3)
    return default_collate(tensors)
