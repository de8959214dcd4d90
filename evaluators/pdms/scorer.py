"""The PDM score of plans on a prepared dataset."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.explanation import Explanation, explain
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.scenes import Scenes
from drivegen.evaluators.pdms.score import Batch, State
from drivegen.evaluators.pdms.situation import HORIZON_TICKS
from drivegen.evaluators.pdms.totals import SCORE_ROWS, Column, total_with_two_frames
from drivegen.evaluators.pdms.two_frame_comfort import two_frame_comfort
from drivegen.evaluators.plan_shapes import check_vocabulary_shape, scored_poses
from drivegen.evaluators.versions import TWO_FRAME, V1, V2, Version, version_named

if TYPE_CHECKING:
    from drivegen.evaluators.pdms.cuda import CudaLauncher

type Array = Any  # of NumPy or torch
type Tokens = Iterable[str] | np.ndarray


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


class EPDMResult(NamedTuple):
    """The same for v2."""

    no_at_fault_collisions: Array
    drivable_area_compliance: Array
    driving_direction_compliance: Array
    traffic_light_compliance: Array
    ego_progress: Array
    time_to_collision_within_bound: Array
    lane_keeping: Array
    history_comfort: Array
    two_frame_extended_comfort: Array  # NaN, and left out of the score, unless `score_run` has the frame before
    score: Array
    valid: Array
    progress_m: Array


type Result = PDMResult | EPDMResult


class PDMScorer:
    """Scores plans as NAVSIM v1.1 does, or with `metric="epdms"` as v2.2 does.

    It is cheap to make and to pickle, safe to share between threads, and on the CPU it survives a fork. `threads`
    defaults to every core that the process may use, and to one inside a DataLoader worker.
    """

    def __init__(
        self, data: str | Path | Dataset, device: Any = "cpu", threads: int | None = None, metric: str = V1.name
    ) -> None:
        self.dataset = data if isinstance(data, Dataset) else Dataset(data)
        self.device, self._threads, self.metric = checked_device(device), threads, version_named(metric)
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads is {threads!r}. Give a whole number from 1.")
        self._scenes = Scenes(self.dataset, self.metric)
        self._world, self._filters = self._scenes.world, filters_for(HORIZON_TICKS)
        self._launchers: dict[int, CudaLauncher] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.dataset, self.device, self._threads, self.metric.name)

    def __call__(self, plans: Array, tokens: Tokens) -> Result:
        """Score `plans`, [N, 8, 3] or [N, K, 8, 3] at 2 Hz or with 40 poses at 10 Hz, on the N scenes of `tokens`."""
        return result_of(self._run(plans, self._numbers(tokens), with_details=False)[0], self.metric)

    def score_vocabulary(self, vocabulary: Array, tokens: Tokens) -> Result:
        """Score the same K plans, [K, 8, 3] or [K, 40, 3], on each of N scenes, without a copy for each."""
        vocabulary, numbers = _as_array(vocabulary), self._numbers(tokens)
        check_vocabulary_shape(tuple(vocabulary.shape))
        plans = library_of(vocabulary).broadcast_to(vocabulary, (len(numbers), *vocabulary.shape))
        return result_of(self._run(plans, numbers, with_details=False)[0], self.metric)

    def score_run(self, plans: Array, tokens: Tokens) -> Result:
        """Score all that one planner planned, or K planners, which in v2 adds two-frame comfort. Always NumPy."""
        numbers = self._numbers(tokens)
        if len(np.unique(numbers)) < len(numbers):
            raise InputError("A run has one plan for a scene, but tokens repeat. List each once.")
        out, rollouts = map(_as_numpy, self._run(plans, numbers, with_details=self.metric == V2))
        result = result_of(out, self.metric)
        if isinstance(result, PDMResult):
            return result
        comfort = two_frame_comfort(self.dataset, numbers, rollouts, result.valid)
        return result._replace(two_frame_extended_comfort=comfort, score=total_with_two_frames(out, comfort))

    def explain(self, plans: Array, tokens: Tokens) -> Explanation:
        """Where each plan took the car, and when and on what it failed. Always NumPy."""
        numbers = self._numbers(tokens)
        return explain(self.dataset, numbers, *map(_as_numpy, self._run(plans, numbers, with_details=True)))

    def can_score(self, tokens: Tokens) -> np.ndarray:
        """Which scenes have what scoring needs. The private test split, for one, has no future."""
        return self._scenes.is_scorable(self._numbers(tokens))

    def _numbers(self, tokens: Any) -> np.ndarray:
        if not isinstance(tokens, Iterable):
            raise InputError(f"tokens is {tokens!r}. Give a list with one token a scene.")
        return self.dataset.numbers_of(tokens if isinstance(tokens, str | np.ndarray) else list(tokens))

    def _run(self, plans: Array, numbers: np.ndarray, with_details: bool) -> tuple[Array, Array]:
        """The output's rows and the rollouts, shaped and placed like `plans`."""
        plans = _as_array(plans)
        poses, shape = scored_poses(tuple(plans.shape), len(numbers)), tuple(plans.shape[:-2])
        self._scenes.check(numbers)
        is_shared = (plans.stride() if _is_tensor(plans) else plans.strides)[0] == 0
        flat = (plans[:1] if is_shared else plans)[..., :poses, :].reshape(-1, poses, 3)
        out_shape = (len(Column) if with_details else SCORE_ROWS, math.prod(shape))
        rollout_shape = (math.prod(shape) * with_details, HORIZON_TICKS + 1, len(State))
        if _is_tensor(plans) and plans.is_cuda and self.device != "cpu":
            out, rollouts = self._run_in_stream(numbers, flat.double().contiguous(), out_shape, rollout_shape)
        else:
            flat = np.require(_as_numpy(flat), np.float64, ["C", "W", "A", "E"])
            out, rollouts = np.zeros(out_shape), np.zeros(rollout_shape)
            self._run_on_arrays(Batch(numbers, flat, out, rollouts))
            if _is_tensor(plans):
                out, rollouts = (library_of(plans).as_tensor(array, device=plans.device) for array in (out, rollouts))
        return out.reshape(len(out), *shape), rollouts.reshape(*shape, *rollout_shape[1:]) if with_details else None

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


def result_of(out: Array, metric: Version) -> Result:
    """The kernel's rows by name."""
    kind, valid = EPDMResult if metric == V2 else PDMResult, out[Column.VALID] > 0
    columns = {name: out[Column[name.upper()]] for name in kind._fields if name != TWO_FRAME} | {"valid": valid}
    if metric == V2:
        columns[TWO_FRAME] = library_of(out).where(valid, math.nan, out[Column.VALID])
    return kind(**columns)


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


def device_for(plans: Array) -> str:
    """Where to score a model's plans: on their GPU if the cuda extra is installed."""
    return str(plans.device) if plans.is_cuda and find_spec("numba_cuda") else "cpu"


def library_of(array: Array) -> Any:
    return sys.modules["torch"] if _is_tensor(array) else np


def _as_numpy(array: Array) -> np.ndarray:
    return array.cpu().double().numpy() if _is_tensor(array) else array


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
