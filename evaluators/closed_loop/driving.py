"""Runs a planner through a stage, in closed loop or along the logged drive. conf/metric explains the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number, some_of
from drivegen.datamodules.scene.log import FUTURE_TICKS
from drivegen.datamodules.scene.planner import at_2_hz
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.evaluators.closed_loop.cls import ClosedLoopScore
from drivegen.evaluators.closed_loop.ols import MISS_BEYOND_M, open_loop_score
from drivegen.evaluators.closed_loop.pilot import Pilot
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage, logged_ticks
from drivegen.evaluators.closed_loop.state import MAX_TICKS
from drivegen.evaluators.pdms.situation import HORIZON_TICKS
from drivegen.evaluators.versions import CLS, OLS, Version

TICKS_PER_S = round(1 / TICK_S)
TRAFFIC = "replayed", "reactive"


class Outcome(NamedTuple):
    terms: dict[str, np.ndarray]
    is_valid: np.ndarray
    simulation: Simulation
    version: Version


@dataclass(frozen=True)
class _Simulated:
    name: str
    duration_s: float = 15
    shorten: bool = False

    def __post_init__(self) -> None:
        check_number("duration_s", self.duration_s, 2 if self.name == CLS.name else 5, MAX_TICKS * TICK_S)

    def lengths(self, dataset: Dataset, tokens: Sequence[str]) -> np.ndarray:
        """Each scene's, in ticks. One whose log ends sooner is cut only if the user has asked for that."""
        asked = round(self.duration_s * TICKS_PER_S)
        allowed = np.array([logged_ticks(dataset[number]) for number in dataset.numbers_of(tokens)])
        if not self.shorten and (
            short := [token for token, ticks in zip(tokens, allowed, strict=True) if ticks < asked]
        ):
            raise InputError(
                f"{dataset.folder}: the logs of {len(short)} of {len(tokens)} scenes end within {self.duration_s:g} s "
                f"({some_of(short)}). Give a duration_s of {allowed.min() * TICK_S:g}, "
                "or shorten=true to run each for as long as its log allows."
            )
        return np.minimum(allowed, asked)

    def notes_on(self, ticks: np.ndarray) -> list[str]:
        short = int((ticks < round(self.duration_s * TICKS_PER_S)).sum())
        return [f"{short} scenes end with their logs, the shortest after {ticks.min() * TICK_S:g} s"] if short else []

    @property
    def _length(self) -> str:
        return f"{'up to ' * self.shorten}{self.duration_s:g} s"


@dataclass(frozen=True)
class ClosedLoop(_Simulated):
    name: str = CLS.name
    rate_hz: float = 10
    traffic: str = TRAFFIC[0]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("rate_hz", self.rate_hz, TICKS_PER_S / HORIZON_TICKS, TICKS_PER_S)
        if not np.isclose(TICKS_PER_S / self.rate_hz, round(TICKS_PER_S / self.rate_hz), atol=0.01):
            raise InputError(f"rate_hz is {self.rate_hz}. Give one that divides 10 Hz, such as 5, 2, 1 or 0.25.")
        if self.traffic not in TRAFFIC:
            raise InputError(f"traffic is {self.traffic!r}. Give {' or '.join(TRAFFIC)}.")

    @property
    def version(self) -> Version:
        return CLS._replace(version=f"{CLS.version} ({self._length} at {self.rate_hz:g} Hz, {self.traffic} traffic)")

    def drive(self, planner: Any, stage: Stage, device: str = "cpu") -> Simulation:
        simulation = Simulation(stage, self.traffic == "reactive")
        pilot = Pilot(planner, simulation, device)
        for tick in range(simulation.ticks):
            if tick % round(TICKS_PER_S / self.rate_hz) == 0:
                simulation.take(pilot.plans())
            simulation.step()
            pilot.watch()
        return simulation

    def run(self, planner: Any, stage: Stage, device: str = "cpu") -> Outcome:
        simulation = self.drive(planner, stage, device)
        return Outcome(ClosedLoopScore(simulation)(), simulation.fleet.runs["is_valid"], simulation, self.version)


@dataclass(frozen=True)
class OpenLoop(_Simulated):
    name: str = OLS.name
    horizon_s: int = max(MISS_BEYOND_M)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon_s not in tuple(MISS_BEYOND_M):
            raise InputError(f"metric.horizon_s is {self.horizon_s!r}. Give 3 or 5.")

    def run(self, planner: Any, stage: Stage, device: str = "cpu") -> Outcome:
        simulation = Simulation(stage)
        moments = [
            (at_2_hz(plans)[:, 1::2], at_2_hz(logged)[:, 1::2])
            for plans, logged in _each_second(planner, simulation, device)
        ]
        plans, logged = (np.stack(each, axis=1) for each in zip(*moments, strict=True))
        counts = (stage.ticks - FUTURE_TICKS) // TICKS_PER_S + 1
        seconds = max(each for each in MISS_BEYOND_M if each <= min(self.horizon_s, plans.shape[2]))
        version = OLS._replace(version=f"{OLS.version} ({self._length}, {seconds} s ahead)")
        return Outcome(*open_loop_score(plans[:, :, :seconds], logged[:, :, :seconds], counts), simulation, version)


def _each_second(planner: Any, simulation: Simulation, device: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The plans and the logged drives, for as long as 5 s of those lie within the run."""
    pilot = Pilot(planner, simulation, device)
    yield pilot.plans(), simulation.logged_drive()
    while simulation.tick + TICKS_PER_S + FUTURE_TICKS <= simulation.ticks:
        for _ in range(TICKS_PER_S):
            simulation.follow_log(1)
            pilot.watch()
        yield pilot.plans(), simulation.logged_drive()
