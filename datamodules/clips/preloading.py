"""Keeps decoded training scenes on the device, for a model that learns faster than workers can decode."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import psutil
import torch
from lightning.fabric.utilities import move_data_to_device
from lightning_utilities import apply_to_collection
from lightning_utilities.core.apply_func import apply_to_collections
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.loading import BatchLoader
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.progress import with_progress

SCENES_AT_ONCE = 32
# The rest is for training itself.
MAX_SHARE_OF_MEMORY = 0.8


class PreloadedLoader:
    """Gives the batches that a BatchLoader with this `sampler` would, each scene having been through `prepare` once."""

    def __init__(
        self,
        sets: Sequence[Samples],
        numbers: Sequence[np.ndarray],
        sampler: Any,
        workers: int,
        device: torch.device,
        prepare: Callable[[Batch], Batch],
    ) -> None:
        picks = [(source, number) for source, kept in enumerate(numbers) for number in kept.tolist()]
        self.sampler, self._device = sampler, device
        self._rows = {pick: row for row, pick in enumerate(picks)}
        self._tokens = [sets[source].dataset.tokens[number] for source, number in picks]
        firsts = range(0, len(picks), SCENES_AT_ONCE)
        loader = BatchLoader(sets, [picks[first : first + SCENES_AT_ONCE] for first in firsts], workers)
        for first, batch in zip(firsts, with_progress(loader, "Preloading", len(firsts)), strict=True):
            batch = prepare(move_data_to_device(batch, device))._replace(tokens=[])
            if not first:
                self._scenes = self._room_for(batch)
            rooms = self._taken(slice(first, first + SCENES_AT_ONCE))
            apply_to_collections(rooms, batch, Tensor, Tensor.copy_)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Batch]:
        for picks in self.sampler:
            rows = [self._rows[pick] for pick in picks]
            batch = self._taken(torch.tensor(rows, device=self._device))
            yield batch._replace(tokens=[self._tokens[row] for row in rows])

    def _taken(self, rows: slice | Tensor) -> Batch:
        return apply_to_collection(self._scenes, Tensor, lambda tensor: tensor[rows])

    def _room_for(self, batch: Batch) -> Batch:
        scenes, sizes = len(self._rows), list[int]()
        apply_to_collection(batch, Tensor, lambda tensor: sizes.append(scenes * tensor[0].nbytes))
        if sum(sizes) > (room := MAX_SHARE_OF_MEMORY * _free_bytes(self._device)):
            raise InputError(
                f"{scenes} scenes take {sum(sizes) / 1e9:.1f} GB, and {self._device} has room for {room / 1e9:.1f}. "
                "Give datamodule.preload=false."
            )

        def room_for(tensor: Tensor) -> Tensor:
            # With the same strides, so that pictures stay channels-last.
            scene = torch.empty_like(tensor[0])
            return scene.new_empty_strided((scenes, *scene.shape), (scene.numel(), *scene.stride()))

        return apply_to_collection(batch, Tensor, room_for)


def _free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
