"""Shows a planner one batch, and measures its plans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.planner import Observation, Planner, SamplingPlanner
from drivegen.evaluators.bpt import MAX_SAMPLES
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.metrics import PDMS, Metric, Planned, PlanSets
from drivegen.evaluators.plan_shapes import scored_poses

SENSORS = "view", "lidar", "clip"


@dataclass(frozen=True)
class Sampling:
    samples: int = 0
    temperature: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("samples", self.samples, 0, MAX_SAMPLES, whole=True)
        check_number("temperature", self.temperature, 0.001, 100)

    def check(self, planner: Planner) -> None:
        if self.samples and not isinstance(planner, SamplingPlanner):
            raise InputError(
                f"{type(planner).__name__} always gives the same plan, so it has no samples. "
                "Give samples=0, or use a planner with a method sample(), such as model=emma."
            )


NO_SAMPLING = Sampling()


def measure(
    planner: Planner, batch: Batch, dataset: Dataset, metrics: Iterable[Metric], sampling: Sampling = NO_SAMPLING
) -> Evaluation:
    observation = _observe(planner, batch, dataset)
    plans, samples = checked_plans(planner.plan(observation), f"{type(planner).__name__}.plan", observation), None
    if sampling.samples:
        drawn = cast(SamplingPlanner, planner).sample(
            observation, sampling.samples, sampling.temperature, sampling.seed
        )
        samples = checked_plans(drawn, f"{type(planner).__name__}.sample", observation)
    # The planner may run in half precision, but not what measures it.
    with torch.autocast(plans.device.type, enabled=False):
        measured = [metric(Planned(plans, samples), batch, dataset) for metric in metrics]
    values = {name: each.cpu().numpy() for result in measured for name, each in result.items()}
    return Evaluation(
        dataset, list(batch.tokens), plans.cpu().numpy(), values, None if samples is None else samples.cpu().numpy()
    )


def whole_run(batches: Sequence[Evaluation], metrics: Iterable[Metric]) -> Evaluation:
    """The measured batches together, with what only a whole run can tell."""
    run = Evaluation.of_batches(batches)
    for metric in metrics:
        if isinstance(metric, PDMS):
            run.values.update(metric.of_run(run.plans, run.tokens, run.dataset))
    return run


def sensors_of(planner: Planner) -> tuple[str, ...]:
    """The Batch fields that a planner asks for, which must be ones that a car could sense."""
    name, sensors = type(planner).__name__, getattr(planner, "sensors", ())
    if not callable(getattr(planner, "plan", None)):
        raise InputError(f"{name} is not a planner. Give it a method plan(observation).")
    if isinstance(sensors, str) or not set(sensors) <= set(SENSORS):
        raise InputError(f"{name}.sensors is {sensors!r}. Give a list of any of {', '.join(SENSORS)}.")
    return tuple(sensors)


def _observe(planner: Planner, batch: Batch, dataset: Dataset) -> Observation:
    is_privileged = getattr(planner, "privileged", False)
    scenes = [dataset[number] for number in dataset.numbers_of(batch.tokens)] if is_privileged else ()
    sensors = {name: getattr(batch, name) for name in sensors_of(planner)}
    return Observation(batch.tokens, batch.ego, scenes=scenes, **sensors)


def checked_plans(plans: object, method: str, seen: Observation) -> PlanSets:
    try:
        if not isinstance(plans, Tensor | np.ndarray):
            raise InputError(f"it returned a {type(plans).__name__}. Return a tensor or an array.")
        scored_poses(tuple(plans.shape), len(seen.tokens))
    except InputError as error:
        raise InputError(f"{method}: {error}") from None
    # A copy, since a planner may fill the same array again.
    plans = plans.detach().clone() if isinstance(plans, Tensor) else torch.from_numpy(plans.copy())
    plans = plans.to(seen.ego.poses.device, torch.promote_types(plans.dtype, torch.float32))
    return plans if plans.ndim == 4 else plans[:, None]
