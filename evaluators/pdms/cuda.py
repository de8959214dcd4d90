"""Launches the score on a GPU, a thread a plan. This is the only file that imports CUDA."""

import sys
import warnings
from typing import Any

import numpy as np
from numba import cuda

from drivegen.evaluators.pdms.filters import Filters
from drivegen.evaluators.pdms.score import Batch, score_plan
from drivegen.evaluators.pdms.situation import WORK, World

THREADS_PER_BLOCK = 64


@cuda.jit
def score_kernel(world: World, filters: Filters, batch: Batch) -> None:
    index = cuda.grid(1)
    if index < batch.out.shape[1]:
        score_plan(world, filters, batch, index, cuda.local.array(1, WORK)[0])


def gpu_count() -> int:
    """Numba takes a GPU for missing if it has no compiler for it, which is what the cuda extra installs."""
    return len(cuda.gpus) if cuda.is_available() else 0


def current_gpu() -> int:
    """The one that torch uses in this thread, or else Numba, or else the first."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.current_device()
    return 0 if (gpu := cuda.gpus.current) is None else gpu.id


class CudaLauncher:
    """Holds a world on one GPU."""

    def __init__(self, world: World, filters: Filters, gpu: int) -> None:
        self._gpu = cuda.gpus[gpu]
        with self._gpu:
            self._world, self._filters = _uploaded(world), _uploaded(filters)
            # The copies went through the default stream, for which a caller's stream need not wait.
            cuda.synchronize()

    def score_arrays(self, batch: Batch) -> None:
        """Score NumPy arrays, and copy the results back."""
        with self._gpu:
            on_gpu = _uploaded(batch)
            self._launch(on_gpu, 0)
            for result, array in ((on_gpu.out, batch.out), (on_gpu.rollouts, batch.rollouts)):
                if array.size:
                    result.copy_to_host(array)

    def score_tensors(self, batch: Batch, stream: int) -> None:
        """Score CUDA tensors where they are, in the stream with this handle. Does not wait."""
        with self._gpu:
            views = Batch(*(cuda.as_cuda_array(tensor, sync=False) for tensor in batch))
            self._launch(views, cuda.external_stream(stream))

    def _launch(self, batch: Batch, stream: Any) -> None:
        blocks = -(-batch.out.shape[1] // THREADS_PER_BLOCK)
        with warnings.catch_warnings():
            # A small batch cannot fill the GPU, and its caller can do nothing about that.
            warnings.filterwarnings("ignore", ".*Grid size")
            launch = score_kernel[blocks, THREADS_PER_BLOCK, stream]
        launch(self._world, self._filters, batch)


def _uploaded(value: Any) -> Any:
    return cuda.to_device(value) if isinstance(value, np.ndarray) else type(value)(*map(_uploaded, value))
