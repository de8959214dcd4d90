"""Runs a planner over datasets and measures its plans. `drivegen evaluate` and validation share it."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, distributed

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.planner import Observation, Planner
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.metrics import Metric, PlanSets
from drivegen.evaluators.pdms.scorer import scored_poses

SENSORS = "view", "lidar", "clip"


class Evaluator(LightningModule):
    """Give `Trainer.test` a loader of `sensors` for each dataset, then read `evaluations`."""

    def __init__(self, planner: Planner, datasets: Sequence[Dataset], metrics: Mapping[str, Metric]) -> None:
        super().__init__()
        self.planner, self.datasets, self.metrics = planner, datasets, metrics
        self.sensors = sensors_of(planner)
        self.evaluations: list[Evaluation] = []
        self._batches: list[Evaluation] = []
        self._dataset_numbers: list[int] = []

    def on_test_start(self) -> None:
        self._batches, self._dataset_numbers = [], []

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        dataset = self.datasets[dataloader_idx]
        plans = self._plan(batch, dataset)
        # The planner may run in half precision, but not what measures it.
        with torch.autocast(plans.device.type, enabled=False):
            measured = [metric(plans, batch, dataset) for metric in self.metrics.values()]
        values = {name: each.cpu().numpy() for result in measured for name, each in result.items()}
        self._batches.append(Evaluation(dataset, list(batch.tokens), plans.cpu().numpy(), values))
        self._dataset_numbers.append(dataloader_idx)

    def on_test_epoch_end(self) -> None:
        # Ranks share scenes and not means, so nothing is padded and the result is that of one process.
        ranks = [(self._dataset_numbers, self._batches)]
        if distributed.is_initialized():
            own, ranks = ranks[0], ranks * distributed.get_world_size()
            distributed.all_gather_object(ranks, own)
        self.evaluations = [
            Evaluation.of_batches([part for rank in ranks for of, part in zip(*rank, strict=True) if of == number])
            for number in range(len(self.datasets))
        ]

    def _plan(self, batch: Batch, dataset: Dataset) -> PlanSets:
        is_privileged = getattr(self.planner, "privileged", False)
        scenes = [dataset[number] for number in dataset.numbers_of(batch.tokens)] if is_privileged else ()
        sensors = {name: getattr(batch, name) for name in self.sensors}
        plans = self.planner.plan(Observation(batch.tokens, batch.ego, scenes=scenes, **sensors))
        try:
            if not isinstance(plans, Tensor | np.ndarray):
                raise InputError(f"it returned a {type(plans).__name__}. Return a tensor or an array.")
            scored_poses(tuple(plans.shape), len(batch.tokens))
        except InputError as error:
            raise InputError(f"{type(self.planner).__name__}.plan: {error}") from None
        # A copy, since a planner may fill the same array again.
        plans = plans.detach().clone() if isinstance(plans, Tensor) else torch.from_numpy(plans.copy())
        plans = plans.to(batch.future.poses.device, torch.promote_types(plans.dtype, torch.float32))
        return plans if plans.ndim == 4 else plans[:, None]


def sensors_of(planner: Planner) -> tuple[str, ...]:
    """The Batch fields that a planner asks for, which must be ones that a car could sense."""
    name, sensors = type(planner).__name__, getattr(planner, "sensors", ())
    if not callable(getattr(planner, "plan", None)):
        raise InputError(f"{name} is not a planner. Give it a method plan(observation).")
    if isinstance(sensors, str) or not set(sensors) <= set(SENSORS):
        raise InputError(f"{name}.sensors is {sensors!r}. Give a list of any of {', '.join(SENSORS)}.")
    return tuple(sensors)
