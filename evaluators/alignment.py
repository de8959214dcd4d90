"""How well open-loop scores predict closed-loop driving, across many planners. P planners, N scenes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.stats import pearsonr, rankdata

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.log import FRAME_S
from drivegen.evaluators.closed_loop.cls import ClosedLoopScore
from drivegen.evaluators.closed_loop.driving import TICKS_PER_S, ClosedLoop, OpenLoop, at_2_hz
from drivegen.evaluators.closed_loop.pilot import Pilot, batch_size_for
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.closed.planner import OFFICIAL
from drivegen.evaluators.pdms.horizons import score_over
from drivegen.evaluators.statistics import Estimate, percentile_interval

POOLED, METRICS, PDMS_HORIZON_S = "all", ("pdms", "ols"), 4
RESAMPLES, LEAST_PLANNERS = 1000, 3
# Means closer than this differ by rounding alone.
TIE_DECIMALS = 9


class Sweep(NamedTuple):
    """Other values of a study's settings, each tried with the rest as they are."""

    duration_s: Sequence[float] = ()
    rate_hz: Sequence[float] = ()
    horizon_s: Sequence[float] = ()
    traffic: Sequence[str] = ()


def varied(setting: str, value: object) -> str:
    return f"{setting}={value:g}" if isinstance(value, int | float) else f"{setting}={value}"


class Bench:
    """Scores one planner after another in every way that a study needs."""

    def __init__(
        self, dataset: Dataset, tokens: list[str], loop: ClosedLoop, open_loop: OpenLoop, sweep: Sweep, device: str
    ) -> None:
        for seconds in sweep.duration_s:
            check_number("One of sweep.duration_s", seconds, 2, math.inf)
        sweep = sweep._replace(duration_s=[each for each in sweep.duration_s if each < loop.duration_s])
        self._loop, self._open_loop, self._sweep, self._device = loop, open_loop, sweep, device
        self._loops = {
            varied(key, value): replace(loop, **{key: value})
            for key in ("rate_hz", "traffic")
            for value in getattr(sweep, key)
            if value != getattr(loop, key)
        }
        for seconds in sweep.horizon_s:
            check_number("One of sweep.horizon_s", seconds, 1, PDMS_HORIZON_S)
            if seconds % FRAME_S:
                raise InputError(f"One of sweep.horizon_s is {seconds}. Give multiples of {FRAME_S}.")
        self._dataset, self._numbers, self.ticks = dataset, dataset.numbers_of(tokens), loop.lengths(dataset, tokens)
        self._stages = cache(self._staged)

    def _staged(self, size: int) -> list[tuple[Stage, np.ndarray]]:
        """Each batch, with PDM-Closed's plans."""
        batches = np.array_split(np.arange(len(self.ticks)), -(-len(self.ticks) // size))
        stages = [Stage(self._dataset, self._numbers[rows], self.ticks[rows]) for rows in batches]
        return [(stage, OFFICIAL.drive(Simulation(stage))) for stage in stages]

    def __call__(self, planner: Any) -> dict[str, Float[np.ndarray, " N"]]:
        """By `pdms`, `ols`, `cls`, and each setting that the sweep varies."""
        parts = [self._scores(planner, *each) for each in self._stages(batch_size_for(planner))]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _scores(self, planner: Any, stage: Stage, reference: np.ndarray) -> dict[str, np.ndarray]:
        plans, numbers = at_2_hz(Pilot(planner, Simulation(stage), self._device).plans()), stage.runs["number"].copy()
        horizons = {"pdms": PDMS_HORIZON_S} | {varied("horizon_s", each): each for each in self._sweep.horizon_s}
        scores = {
            name: score_over(stage.world, numbers, plans, reference, round(each * TICKS_PER_S))
            for name, each in horizons.items()
        }
        scores["ols"] = self._open_loop.run(planner, stage, self._device).terms["score"]
        # A shorter run is the start of the long one.
        up_to = ClosedLoopScore(self._loop.drive(planner, stage, self._device))
        scores["cls"] = up_to()["score"]
        scores |= {
            varied("duration_s", each): up_to(round(each * TICKS_PER_S))["score"] for each in self._sweep.duration_s
        }
        return scores | {
            name: loop.run(planner, stage, self._device).terms["score"] for name, loop in self._loops.items()
        }


class Correlation(NamedTuple):
    metric: str
    family: str
    spearman: Estimate
    pearson: Estimate
    planners: int


@dataclass(frozen=True)
class Alignment:
    names: Sequence[str]
    families: np.ndarray  # [P]
    scores: Mapping[str, Float[np.ndarray, "P N"]]
    drives: np.ndarray  # [N]

    @cached_property
    def correlations(self) -> list[Correlation]:
        groups = [POOLED, *dict.fromkeys(self.families.tolist())]
        return [self._correlation(metric, family, metric, "cls") for metric in METRICS for family in groups]

    @cached_property
    def swept(self) -> dict[str, list[Correlation]]:
        """Of all planners, by the setting that was varied."""
        return {
            name: [self._correlation("pdms", POOLED, name, "cls")]
            if name.startswith("horizon")
            else [self._correlation(metric, POOLED, metric, name) for metric in METRICS]
            for name in self.scores
            if "=" in name
        }

    @cached_property
    def _means(self) -> dict[str, Float[np.ndarray, "resamples P"]]:
        """On the scenes as they are, and then on drives drawn again."""
        names, drive_of_scene = np.unique(self.drives, return_inverse=True)
        drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
        weights = np.vstack([np.ones(len(names)), drawn])[:, drive_of_scene]
        return {
            name: (weights @ each.T / weights.sum(1, keepdims=True)).round(TIE_DECIMALS)
            for name, each in self.scores.items()
        }

    def _correlation(self, metric: str, family: str, open_loop: str, closed_loop: str) -> Correlation:
        """Its interval is over both the drives and the planners, as either could have been others."""
        members = np.flatnonzero((self.families == family) | (family == POOLED))
        if len(members) < LEAST_PLANNERS:
            return Correlation(metric, family, Estimate(), Estimate(), len(members))
        drawn = np.vstack([members, np.random.default_rng(1).choice(members, (RESAMPLES, len(members)))])
        x, y = (np.take_along_axis(self._means[name], drawn, axis=1) for name in (open_loop, closed_loop))
        return Correlation(
            metric, family, _pearson(rankdata(x, axis=1), rankdata(y, axis=1)), _pearson(x, y), len(members)
        )


def _pearson(x: np.ndarray, y: np.ndarray) -> Estimate:
    """Of the first rows, with an interval from the others. Where all planners score alike there is none."""
    varies = (np.ptp(x, axis=1) > 0) & (np.ptp(y, axis=1) > 0)
    if not (varies[0] and varies[1:].any()):
        return Estimate()
    values = pearsonr(x[varies], y[varies], axis=1).statistic
    return Estimate(float(values[0]), *percentile_interval(values[1:]).tolist())
