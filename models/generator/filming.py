"""Runs a generator over a stream of scenes, in the way that suits the device."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from lightning.fabric.utilities import move_data_to_device

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.clips.loading import collated
from drivegen.datamodules.threads import on_all_cores
from drivegen.models.cpu.layers import fold_batch_norms, use_quick_layers
from drivegen.models.cpu.memory import keep_freed_memory
from drivegen.models.generator.generator import Generator, setting_of
from drivegen.models.generator.sampling import Sampling
from drivegen.models.precision import autocast


def ready_to_film(generator: Generator, device: torch.device, precision: str) -> Generator:
    """Trades its ability to train or be saved for speed on that device."""
    if device.type == "cpu" and precision == "32-true" and not generator.has_pretrained_parts:
        for part in generator.eval().children():
            # PyTorch's own transformer reads its layers' weights.
            if part is not generator.encoder:
                fold_batch_norms(part)
                use_quick_layers(part)
    return generator.to(device)


@dataclass(frozen=True)
class Filming:
    generator: Generator
    sampling: Sampling
    dropped: Sequence[str] = ()
    precision: str = "32-true"
    batch_size: int = 16  # on a GPU

    def __call__(self, scenes: Iterator[Batch]) -> Iterator[np.ndarray]:
        """Each scene's video [frames, height, width, 3]. A CPU takes scenes singly, so no batch changes a bit of it."""
        keep_freed_memory()
        is_on_cpu = self.generator.device.type == "cpu"
        batches = itertools.batched(scenes, 1 if is_on_cpu else self.batch_size)
        if not is_on_cpu or self.generator.has_pretrained_parts:
            yield from itertools.chain.from_iterable(map(self._film, batches))
            return
        # Our layers are too small to share among cores, and unlike diffusers' they keep no state between calls.
        for some in itertools.batched(batches, 8 * torch.get_num_threads()):
            yield from itertools.chain.from_iterable(list(on_all_cores(self._film, some)))

    def _film(self, scenes: Sequence[Batch]) -> np.ndarray:
        batch = move_data_to_device(collated(list(scenes)), self.generator.device)
        with torch.inference_mode(), autocast(self.generator.device, self.precision):
            pixels = self.generator.generate(batch.tokens, setting_of(batch), self.sampling, self.dropped)
        return pixels.movedim(2, -1).cpu().numpy()
