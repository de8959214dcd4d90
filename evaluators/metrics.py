"""What the evaluator measures on each batch. conf/metric has a file for each.

Shape letters: B scenes, K plans a scene, P poses.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.scene.log import FRAME_S
from drivegen.datamodules.scene.planner import at_2_hz
from drivegen.evaluators.bpt import SIGNIFICANCE, behavior_permutation_test
from drivegen.evaluators.displacement import average_displacement_error, final_displacement_error
from drivegen.evaluators.pdms.scorer import PDMScorer, device_for
from drivegen.evaluators.plan_shapes import are_valid
from drivegen.evaluators.plans import load_samples
from drivegen.evaluators.versions import V1, V2, version_named

type PlanSets = Float[Tensor, "B K P 3"]


class Planned(NamedTuple):
    plans: PlanSets
    samples: Float[Tensor, "B samples P 3"] | None = None


class Metric(Protocol):
    def __call__(self, planned: Planned, batch: Batch, dataset: Dataset) -> Mapping[str, Float[Tensor, "B K"]]:
        """Values by name, NaN where there is none."""


class PDMS:
    """The PDM score and its subscores, in the version `name`."""

    def __init__(self, threads: int | None = None, name: str = V1.name) -> None:
        self.threads, self.version = threads, version_named(name)
        self._scorers: dict[tuple[Path, str], PDMScorer] = {}

    def __call__(self, planned: Planned, batch: Batch, dataset: Dataset) -> dict[str, Tensor]:
        plans, columns = planned.plans, self.version.columns
        scorer = self.scorer_for(dataset, device_for(plans))
        values = plans.new_full((len(columns), *plans.shape[:2]), torch.nan, dtype=torch.float64)
        if rows := np.flatnonzero(scorer.can_score(batch.tokens)).tolist():
            values[:, rows] = torch.stack(scorer(plans[rows], [batch.tokens[row] for row in rows])[: len(columns)])
        return dict(zip(columns, values, strict=True))

    def of_run(self, plans: np.ndarray, tokens: list[str], dataset: Dataset) -> dict[str, np.ndarray]:
        """The values that change once all batches are in: in v2, those that need the frame before."""
        if self.version != V2:
            return {}
        scorer, values = self.scorer_for(dataset), np.full((len(V2.columns), *plans.shape[:2]), np.nan)
        rows = np.flatnonzero(scorer.can_score(tokens))
        values[:, rows] = scorer.score_run(plans[rows], [tokens[row] for row in rows])[: len(values)]
        return dict(zip(V2.columns, values, strict=True))

    def scorer_for(self, dataset: Dataset, device: str = "cpu") -> PDMScorer:
        if (key := (dataset.folder, device)) not in self._scorers:
            self._scorers[key] = PDMScorer(dataset, device, self.threads, self.version.name)
        return self._scorers[key]


class Displacement:
    """ADE and FDE in metres over the plans' own horizon, where the log goes on that long; and the best sample's ADE."""

    def __call__(self, planned: Planned, batch: Batch, dataset: Dataset) -> dict[str, Tensor]:
        plans, logged = _standing_if_invalid(planned.plans), batch.future.poses
        errors = {"ade": average_displacement_error(plans, logged), "fde": final_displacement_error(plans, logged)}
        if planned.samples is not None:
            least = average_displacement_error(_standing_if_invalid(planned.samples), logged).amin(dim=1, keepdim=True)
            errors["min_ade"] = least.expand(plans.shape[:2])
        is_logged = batch.future.valid[:, : plans.shape[2]].all(dim=1, keepdim=True)
        return {
            f"{name}_{plans.shape[2] * FRAME_S:g}s": error.where(is_logged, torch.nan) for name, error in errors.items()
        }


def _standing_if_invalid(plans: PlanSets) -> PlanSets:
    """At 2 Hz. Left out, a planner's failures would improve its mean."""
    thinned = at_2_hz(plans)
    return thinned.where((are_valid(plans) & thinned.isfinite().flatten(2).all(dim=2))[..., None, None], 0)


@dataclass
class BPT:
    """Tests each scene's samples against those in `reference`, the plans.npz of a run on the real video."""

    reference: str
    permutations: int = 1000
    statistic: str = "chamfer"

    def __post_init__(self) -> None:
        self._by_token = dict(zip(*load_samples(Path(self.reference).expanduser()), strict=True))

    def __call__(self, planned: Planned, batch: Batch, dataset: Dataset) -> dict[str, Tensor]:
        if planned.samples is None:
            raise InputError("BPT compares sets of sampled plans. Give samples=10.")
        if missing := [token for token in batch.tokens if token not in self._by_token]:
            raise InputError(f"{self.reference}: has no plans for {some_of(missing)}. Give plans of the same scenes.")
        real = torch.tensor(np.array([self._by_token[token] for token in batch.tokens]), device=planned.samples.device)
        real, sampled = at_2_hz(real)[..., :2], at_2_hz(planned.samples)[..., :2]
        is_finite = torch.cat([real, sampled], dim=1).isfinite().flatten(1).all(dim=1).tolist()
        if broken := [token for token, is_whole in zip(batch.tokens, is_finite, strict=True) if not is_whole]:
            raise InputError(
                f"The samples of {some_of(broken)} hold NaN or infinity. Give a planner whose samples are finite."
            )
        result = behavior_permutation_test(real, sampled, self.permutations, statistic=self.statistic)
        kept = (result.p_values >= SIGNIFICANCE).double()
        values = {"bpt_p_value": result.p_values, "bpt_fail_to_reject": kept, "bpt_distance": result.statistics}
        return {name: each[:, None].expand(planned.plans.shape[:2]) for name, each in values.items()}
