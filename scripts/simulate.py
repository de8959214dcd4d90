"""`drivegen evaluate metric=cls` and `metric=ols`: the planner is asked again and again as a scene unfolds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.scene.vehicle import TICK_S
from drivegen.datamodules.threads import on_all_cores
from drivegen.evaluators.closed_loop.driving import ClosedLoop
from drivegen.evaluators.closed_loop.pilot import batch_size_for
from drivegen.evaluators.closed_loop.rollouts import save_rollouts, states_of
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.closed.planner import PDMClosed
from drivegen.evaluators.results import Results
from drivegen.evaluators.versions import Version
from drivegen.scripts.application import build
from drivegen.scripts.loggers import open_logger
from drivegen.scripts.planners import ready_to_plan, untrained_notes
from drivegen.scripts.ranks import torch_device


def simulate(
    config: DictConfig,
    planners: Sequence[Any],
    dataset: Dataset,
    tokens: list[str],
    folder: Path,
    record: dict[str, Any],
) -> None:
    if config.samples or config.submission or config.trainer.devices != 1 or len(planners) > 1:
        raise InputError(
            f"metric={config.metric.name} is for one planner on one device, without samples= or submission=."
        )
    if config.trainer.precision != "32-true":
        raise InputError(f"metric={config.metric.name} plans in float32. Leave out trainer.precision.")
    metric, numbers = build(config.metric), dataset.numbers_of(tokens)
    ticks, planner = metric.lengths(dataset, tokens), ready_to_plan(planners[0], dataset, torch_device(config.device))
    size = config.batch_size or batch_size_for(planner)
    torch.manual_seed(config.seed)

    def run(first: int) -> tuple[Version, np.ndarray, np.ndarray, np.ndarray]:
        rows = slice(first, first + size)
        terms, is_valid, simulation, version = metric.run(
            planner, Stage(dataset, numbers[rows], ticks[rows]), config.device
        )
        return version, np.column_stack(list(terms.values())), is_valid, states_of(simulation, ticks.max())

    # Other planners have threads of their own, or may not be safe in several.
    firsts, threads = range(0, len(tokens), size), config.threads if isinstance(planner, PDMClosed) else 1
    batches = with_progress(on_all_cores(run, firsts, threads), "Driving", len(firsts))
    (version, *_), *columns = zip(*batches, strict=True)
    scores, is_valid, states = map(np.concatenate, columns)
    measures = {"duration_s": ticks[None] * TICK_S}
    notes = metric.notes_on(ticks) + untrained_notes(planner, config)
    results = Results(dataset, tokens, scores[None], is_valid[None], notes, measures, version)
    if isinstance(metric, ClosedLoop):
        save_rollouts(folder, tokens, states, metric.traffic == "reactive")
    results.save(folder, record)
    results.show()
    with open_logger(config, folder, record) as logger:
        if logger:
            logger.log_metrics({f"test/{name}": results.summary[name] for name in version.columns}, 0)
            logger.save()
