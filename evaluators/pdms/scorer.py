"""The PDM score of plans on a prepared dataset."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.explanation import Explanation, explain
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.score import SCORE_ROWS, Batch, Column
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, References, World

if TYPE_CHECKING:
    from drivegen.evaluators.pdms.cuda import CudaLauncher

type Array = Any  # of NumPy or torch
type Tokens = Iterable[str] | np.ndarray

METRIC = "pdms"
METRIC_VERSION = "1.1"
# How many of a plan's poses are scored: it may be 4 s or 5 s long, at 2 Hz or 10 Hz.
SCORED_POSES = {8: 8, 10: 8, 40: 40, 50: 40}
UNSCORABLE = "Scoring needs a map, a route, and 5 s of logged future with its boxes."


class PDMResult(NamedTuple):
    """The devkit's columns, then two of ours. Each is [N] or [N, K], of the plans' library and on their device."""

    no_at_fault_collisions: Array
    drivable_area_compliance: Array
    ego_progress: Array
    time_to_collision_within_bound: Array
    comfort: Array
    driving_direction_compliance: Array
    score: Array
    valid: Array  # False for a plan with NaN or a value beyond 1e6, whose columns are all 0
    progress_m: Array  # along the route's centre line


COLUMNS = PDMResult._fields[: Column.SCORE + 1]


class PDMScorer:
    """Scores plans as NAVSIM v1.1 does. Cheap to make and to pickle; safe to share between threads.

    On the CPU it also survives a fork. `threads` defaults to every core that the process may use, and to one
    inside a DataLoader worker.
    """

    def __init__(self, data: str | Path | Dataset, device: Any = "cpu", threads: int | None = None) -> None:
        self.dataset = dataset = data if isinstance(data, Dataset) else Dataset(data)
        self.device, self._threads = checked_device(device), threads
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads is {threads!r}. Give a whole number from 1.")
        self._references = references = dataset.stack(METRIC, References)
        self._world = World(
            dataset.places,
            dataset.maps.tables,
            dataset.maps.starts,
            dataset.logs.tables.sightings,
            dataset.logs.starts,
            references.tables,
            references.starts,
        )
        self._filters = filters_for(HORIZON_TICKS)
        self._is_checked = np.zeros(len(dataset), bool)
        self._launchers: dict[int, CudaLauncher] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.dataset, self.device, self._threads)

    def __call__(self, plans: Array, tokens: Tokens) -> PDMResult:
        """Score `plans`, [N, 8, 3] or [N, K, 8, 3] at 2 Hz or with 40 poses at 10 Hz, on the N scenes of `tokens`."""
        columns = list(self._run(plans, self._numbers(tokens), with_reasons=False)[0])
        columns[Column.VALID] = columns[Column.VALID] > 0
        return PDMResult(*columns)

    def explain(self, plans: Array, tokens: Tokens) -> Explanation:
        """Where each plan took the car, and when and on what it failed. Always NumPy."""
        numbers = self._numbers(tokens)
        out, rollouts = self._run(plans, numbers, with_reasons=True)
        if _is_tensor(out):
            out, rollouts = out.cpu().numpy(), rollouts.cpu().numpy()
        return explain(self.dataset, numbers, out, rollouts)

    def can_score(self, tokens: Tokens) -> np.ndarray:
        """Which scenes have what scoring needs. The private test split, for one, has no future."""
        return self._is_scorable(self._numbers(tokens))

    def _numbers(self, tokens: Any) -> np.ndarray:
        if not isinstance(tokens, Iterable):
            raise InputError(f"tokens is {tokens!r}. Give a list with one token a scene.")
        return self.dataset.numbers_of(list(tokens) if isinstance(tokens, Iterator) else tokens)

    def _is_scorable(self, numbers: np.ndarray) -> np.ndarray:
        logs, rows = self.dataset.places["log"][numbers], self.dataset.places["row"][numbers]
        self._references.check(logs)
        return self._references.tables.scenes["is_scorable"][self._references.starts["scenes"][logs] + rows]

    def _check(self, numbers: np.ndarray) -> None:
        if self._is_checked[numbers].all():
            return
        if refused := [self.dataset.tokens[number] for number in numbers[~self._is_scorable(numbers)]]:
            raise InputError(
                f"{self.dataset.folder}: {len(refused)} scenes cannot be scored ({some_of(refused)}). {UNSCORABLE}"
            )
        self.dataset.logs.check(self.dataset.places["log"][numbers])
        self.dataset.maps.check(self.dataset.places["map"][numbers])
        self._is_checked[numbers] = True

    def _run(self, plans: Array, numbers: np.ndarray, with_reasons: bool) -> tuple[Array, Array]:
        """The output's rows and the rollouts, shaped and placed like `plans`."""
        plans = _as_array(plans)
        poses = scored_poses(tuple(plans.shape), len(numbers))
        self._check(numbers)
        shape = tuple(plans.shape[:-2])
        flat = plans[..., :poses, :].reshape(-1, poses, 3)
        out_shape = (len(Column) if with_reasons else SCORE_ROWS, len(flat))
        rollout_shape = (len(flat) * with_reasons, HORIZON_TICKS + 1, 3)
        if _is_tensor(plans) and plans.is_cuda and self.device != "cpu":
            out, rollouts = self._run_in_stream(numbers, flat.double().contiguous(), out_shape, rollout_shape)
        else:
            flat = np.require(
                flat.cpu().double().numpy() if _is_tensor(plans) else flat, np.float64, ["C", "W", "A", "E"]
            )
            out, rollouts = np.zeros(out_shape), np.zeros(rollout_shape)
            self._run_on_arrays(Batch(numbers, flat, out, rollouts))
            if _is_tensor(plans):
                out, rollouts = (
                    sys.modules["torch"].as_tensor(array, device=plans.device) for array in (out, rollouts)
                )
        return out.reshape(len(out), *shape), rollouts.reshape(*shape, *rollout_shape[1:]) if with_reasons else None

    def _run_on_arrays(self, batch: Batch) -> None:
        if self.device == "cpu":
            score_on_cpu(self._world, self._filters, batch, self._threads or _default_threads())
        elif len(batch.plans):
            self._launcher().score_arrays(batch)

    def _run_in_stream(self, numbers: np.ndarray, plans: Array, *shapes: tuple[int, ...]) -> list[Array]:
        torch = sys.modules["torch"]
        if self.device not in ("cuda", str(plans.device)):
            raise InputError(f"The plans are on {plans.device} and the scorer on {self.device}. Use one GPU for both.")
        results = [plans.new_zeros(shape) for shape in shapes]
        if len(plans):
            on_gpu = torch.from_numpy(numbers).pin_memory().to(plans.device, non_blocking=True)
            stream = torch.cuda.current_stream(plans.device).cuda_stream
            self._launcher(plans.device.index).score_tensors(Batch(on_gpu, plans, *results), stream)
        return results

    def _launcher(self, gpu: int | None = None) -> CudaLauncher:
        from drivegen.evaluators.pdms.cuda import CudaLauncher, current_gpu

        if gpu is None:
            gpu = current_gpu() if self.device == "cuda" else int(self.device.partition(":")[2])
        if gpu not in self._launchers:
            self._launchers[gpu] = CudaLauncher(self._world, self._filters, gpu)
        return self._launchers[gpu]


def scored_poses(shape: tuple[int, ...], scenes: int) -> int:
    """How many poses of plans of this shape are scored. Any other shape is refused."""
    if len(shape) not in (3, 4) or shape[0] != scenes or shape[-2] not in SCORED_POSES or shape[-1] != 3:
        raise InputError(
            f"plans have the shape {list(shape)}. For {scenes} tokens, give [{scenes}, 8, 3] or [{scenes}, K, 8, 3]: "
            "x, y and heading at 2 Hz, or 40 such poses at 10 Hz."
        )
    return SCORED_POSES[shape[-2]]


def checked_device(device: Any) -> str:
    """The name of a device that the scorer can use."""
    name = str(device)
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"device is {name!r}. Give cpu, cuda or cuda:N.")
    if name != "cpu":
        try:
            from drivegen.evaluators.pdms.cuda import gpu_count
        except ImportError as error:
            raise InputError(
                f"device={name} needs the cuda extra ({error}). Install '.[cuda]', or use device=cpu."
            ) from error
        if int(name.partition(":")[2] or 0) >= gpu_count():
            raise InputError(f"device={name} was asked for, but {gpu_count()} CUDA GPUs are visible. Use device=cpu.")
    return name


def _as_array(plans: Any) -> Array:
    if _is_tensor(plans):
        return plans.detach()
    with suppress(ValueError, TypeError, RuntimeError):
        if (array := np.asarray(plans)).dtype.kind in "fiu":
            return array
    raise InputError("plans are not one array of numbers. Give every scene as many plans, each of as many poses.")


def _is_tensor(value: object) -> bool:
    """Without importing torch: whoever holds a tensor has done that."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _default_threads() -> int:
    if (data := sys.modules.get("torch.utils.data")) and data.get_worker_info():
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, numba.config.NUMBA_NUM_THREADS)
