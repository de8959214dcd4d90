"""The planners of an alignment study, from the grids in its config."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from hydra import compose
from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number, reading
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.scene.log import FUTURE_FRAMES, FUTURE_TICKS, TICKS_PER_FRAME
from drivegen.datamodules.threads import on_all_cores
from drivegen.evaluators.closed_loop.driving import ClosedLoop, at_2_hz
from drivegen.evaluators.closed_loop.pilot import BATCH_SIZE
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.scoring import scorable_tokens
from drivegen.models.planners.state_mlp import Examples, snapshots
from drivegen.scripts.application import build, settings_of

MAX_PLANNERS = 10_000


class Entrant(NamedTuple):
    name: str
    family: str
    planner: Any


def rule_based(families: DictConfig | None) -> list[Entrant]:
    entrants = []
    for family, settings in _families(families):
        with reading(f"rule_based.{family}", "a family", "Give it a model: and a grid: of lists."):
            model, points = compose("evaluate", [f"model={settings['model']}"]).model, _points(settings["grid"])
        entrants += [
            Entrant(_name(family, point), family, build(model, poses=FUTURE_FRAMES, **point)) for point in points
        ]
    return entrants


def learned(families: DictConfig | None, data: Dataset, seed: int, threads: int | None) -> list[Entrant]:
    runs = []
    for family, settings in _families(families):
        with reading(
            f"learned.{family}", "a family", "Give it reads_status:, and lists for steps:, width: and data_share:."
        ):
            steps, reads_status = sorted(set(settings["steps"])), settings["reads_status"]
            for each in steps or [0]:
                check_number(f"One of learned.{family}.steps", each, 1, 1_000_000, whole=True)
            grid = _points({key: settings[key] for key in ("width", "data_share")})
        runs += [(family, steps, point, reads_status) for point in grid]
    examples = _examples(data)

    def train(number: int) -> list[Entrant]:
        family, steps, point, reads_status = runs[number]
        planners = snapshots(examples, steps, **point, reads_status=reads_status, seed=seed * MAX_PLANNERS + number)
        return [
            Entrant(_name(family, point | {"steps": step}), family, each)
            for step, each in zip(steps, planners, strict=True)
        ]

    return [
        each
        for run in with_progress(on_all_cores(train, range(len(runs)), threads), "Training", len(runs))
        for each in run
    ]


def _families(families: DictConfig | None) -> Iterator[tuple[str, Any]]:
    return ((name, settings) for name, settings in (settings_of(families) if families else {}).items() if settings)


def _points(grid: dict[str, Any]) -> list[dict[str, Any]]:
    grid = {key: values if isinstance(values, list) else [values] for key, values in grid.items()}
    if np.prod([len(values) for values in grid.values()], dtype=float) > MAX_PLANNERS:
        raise InputError(f"A family's grid has over {MAX_PLANNERS} planners. Give fewer.")
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _name(family: str, point: dict[str, Any]) -> str:
    return " ".join([family, *(f"{key}={value}".replace(" ", "") for key, value in point.items())])


def _examples(data: Dataset) -> Examples:
    """At every frame of each scene's logged drive that has 5 s after it, scene by scene."""
    tokens = scorable_tokens(PDMScorer(data), subset=True)
    numbers, ticks, parts = data.numbers_of(tokens), ClosedLoop(shorten=True).lengths(data, tokens), []
    for first in range(0, len(tokens), BATCH_SIZE):
        rows = slice(first, first + BATCH_SIZE)
        simulation, moments = Simulation(Stage(data, numbers[rows], ticks[rows])), []
        while (is_logged := simulation.tick + FUTURE_TICKS <= ticks[rows]).any():
            moments.append((is_logged, simulation.surroundings(), at_2_hz(simulation.logged_drive())))
            simulation.follow_log(TICKS_PER_FRAME)
        is_logged, *columns = (np.stack(each, axis=1) for each in zip(*moments, strict=True))
        parts.append([each[is_logged] for each in columns])
    return Examples(*(torch.from_numpy(np.concatenate(each)).float() for each in zip(*parts, strict=True)))
