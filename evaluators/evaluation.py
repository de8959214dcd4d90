"""A planner's plans on a dataset, and what was measured of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.evaluators.plan_shapes import are_valid
from drivegen.evaluators.plans import Plans
from drivegen.evaluators.results import Results, known_mean
from drivegen.evaluators.versions import TWO_FRAME, V1, V2, Version


class Evaluation(NamedTuple):
    dataset: Dataset
    tokens: list[str]
    plans: np.ndarray  # [scenes, seeds, poses, 3]
    values: dict[str, np.ndarray]  # each [scenes, seeds]; NaN where there is none
    samples: np.ndarray | None = None  # [scenes, samples, poses, 3]

    @classmethod
    def of_batches(cls, parts: Sequence[Self]) -> Self:
        """In the dataset's order, however the scenes were shared out."""
        dataset, tokens = parts[0].dataset, [token for part in parts for token in part.tokens]
        order = np.argsort(dataset.numbers_of(tokens))
        values = {name: np.concatenate([part.values[name] for part in parts])[order] for name in parts[0].values}
        plans = np.concatenate([part.plans for part in parts])[order]
        drawn = [part.samples for part in parts if part.samples is not None]
        return cls(
            dataset, [tokens[row] for row in order], plans, values, np.concatenate(drawn)[order] if drawn else None
        )

    @classmethod
    def of_seeds(cls, seeds: Sequence[Self]) -> Self:
        first = seeds[0]
        if len({seed.plans.shape[2] for seed in seeds}) > 1:
            raise InputError("The checkpoints plan different numbers of poses. Evaluate them one at a time.")
        values = {name: np.hstack([seed.values[name] for seed in seeds]) for name in first.values}
        return cls(first.dataset, first.tokens, np.hstack([seed.plans for seed in seeds]), values, first.samples)

    @property
    def metric(self) -> Version:
        return V2 if TWO_FRAME in self.values else V1

    @property
    def runs(self) -> list[Plans]:
        return [Plans(self.tokens, plans) for plans in self.plans.swapaxes(0, 1)]

    @property
    def means(self) -> dict[str, float]:
        """Of each measure that any scene has."""
        return {name: mean for name, values in self.values.items() if (mean := known_mean(values)) is not None}

    def results(self, notes: Sequence[str] = ()) -> Results | None:
        """On the scenes that have a PDM score, if any has."""
        if "score" not in self.means:
            return None
        rows = np.flatnonzero(~np.isnan(self.values["score"][:, 0]))
        columns = self.metric.columns
        return Results(
            self.dataset,
            [self.tokens[row] for row in rows],
            np.stack([self.values[name][rows].T for name in columns], axis=-1),
            are_valid(self.plans[rows]).T,
            notes,
            measures={name: values[rows].T for name, values in self.values.items() if name not in columns},
            metric=self.metric,
        )
