"""Runs a planner over datasets and measures its plans. `drivegen evaluate` and validation share it."""

import itertools
from collections.abc import Mapping, Sequence

from lightning import LightningModule
from torch import distributed

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.planner import Planner
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.measuring import NO_SAMPLING, Sampling, measure, whole_run
from drivegen.evaluators.metrics import PDMS, Metric


class Evaluator(LightningModule):
    """Give `Trainer.test` a loader for each dataset, then read `evaluations`."""

    def __init__(
        self,
        planner: Planner,
        datasets: Sequence[Dataset],
        metrics: Mapping[str, Metric],
        sampling: Sampling = NO_SAMPLING,
    ) -> None:
        super().__init__()
        self.planner, self.datasets, self.metrics, self.sampling = planner, datasets, metrics, sampling
        self.evaluations: list[Evaluation] = []
        self._parts: list[list[Evaluation]] = []
        # A dataset that a metric cannot score is refused now, and not after an epoch.
        for metric, dataset in itertools.product(metrics.values(), datasets):
            if isinstance(metric, PDMS):
                metric.scorer_for(dataset)

    def on_test_start(self) -> None:
        self._parts = [[] for _ in self.datasets]

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        dataset = self.datasets[dataloader_idx]
        self._parts[dataloader_idx].append(measure(self.planner, batch, dataset, self.metrics.values(), self.sampling))

    def on_test_end(self) -> None:
        # Ranks share scenes and not means, so nothing is padded and the result is that of one process.
        ranks = [self._parts]
        if distributed.is_initialized():
            ranks *= distributed.get_world_size()
            distributed.all_gather_object(ranks, self._parts)
        self.evaluations = [
            whole_run([part for parts in shares for part in parts], self.metrics.values())
            for shares in zip(*ranks, strict=True)
        ]
