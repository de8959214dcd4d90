"""`rollouts.npz`: where each car went in closed loop, from which the whole simulation can be played again."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_format_version, reading
from drivegen.datamodules.tables import table
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage, logged_ticks
from drivegen.evaluators.closed_loop.state import MOTION, TICK

FILE, FORMAT_VERSION = "rollouts.npz", 1


class Rollout(NamedTuple):
    states: np.ndarray  # [ticks + 1, MOTION]
    is_reactive: bool


def states_of(simulation: Simulation, ticks: int) -> np.ndarray:
    """[B, ticks + 1, MOTION], NaN after a scene's end."""
    trace = simulation.fleet.trace
    states = np.full((len(trace), ticks + 1, len(MOTION)), np.nan)
    states[:, : trace.shape[1]] = np.stack([trace[name] for name in MOTION], axis=-1)
    states[np.arange(ticks + 1) > simulation.stage.ticks[:, None]] = np.nan
    return states


def save_rollouts(folder: Path, tokens: Sequence[str], states: np.ndarray, is_reactive: bool) -> None:
    np.savez(folder / FILE, tokens=np.array(tokens), states=states, reactive=is_reactive, format_version=FORMAT_VERSION)


def load_rollouts(folder: Path) -> dict[str, Rollout]:
    with reading(folder / FILE, "rollouts", "Evaluate again with metric=cls."), np.load(folder / FILE) as file:
        check_format_version(folder / FILE, int(file["format_version"]), FORMAT_VERSION)
        pairs, is_reactive = zip(file["tokens"].tolist(), file["states"], strict=True), bool(file["reactive"])
        return {token: Rollout(states[np.isfinite(states).all(axis=1)], is_reactive) for token, states in pairs}


def replayed(dataset: Dataset, token: str, rollout: Rollout) -> Iterator[Simulation]:
    """The same simulation at each tick."""
    numbers, states = (
        dataset.numbers_of([token]),
        table(TICK, len(rollout.states), **dict(zip(MOTION, rollout.states.T, strict=True))),
    )
    if len(states) - 1 > logged_ticks(dataset[numbers[0]]):
        raise InputError(
            f"{dataset.folder}: the log of {token} is shorter than its rollout. Give the dataset that was driven."
        )
    yield (simulation := Simulation(Stage(dataset, numbers, np.array([len(states) - 1])), rollout.is_reactive))
    for state in states[1:]:
        simulation.step(state)
        yield simulation
