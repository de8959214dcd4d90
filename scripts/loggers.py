"""Where a run's curves go, and for Weights & Biases also its tables and pictures."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from omegaconf import DictConfig

from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.scripts.application import build, is_sweep, path_of
from drivegen.scripts.ranks import is_first_rank

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger
    from matplotlib.figure import Figure
    from torch import Tensor

WORST_SCENES, VIDEOS = 8, 4


def name_run(config: DictConfig) -> None:
    """Name the run after its folder, and group a sweep's runs under the sweep's."""
    out, logger = path_of(config.out).absolute(), config.get("logger") or {}
    if "group" in logger:
        logger["name"] = logger["name"] or (f"{out.parent.name}/{out.name}" if is_sweep() else out.name)
        logger["group"] = logger["group"] or (out.parent.name if is_sweep() else None)


@contextmanager
def open_logger(config: DictConfig, folder: Path, record: dict[str, Any]) -> Iterator[Logger | None]:
    if config.get("logger") is None or not is_first_rank():
        yield None
        return
    from lightning.pytorch.loggers import WandbLogger

    # W&B's service would resolve a relative path from the folder in which it was started.
    folder = folder.absolute()
    logger = build(config.logger, save_dir=str(folder), **_wandb_options(config.logger, folder))
    if not isinstance(logger, WandbLogger):
        yield logger
        return
    logger.log_hyperparams(record)
    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        # Or a sweep's next job would write into this run.
        logger.experiment.finish(exit_code)


def log_evaluations(logger: Logger | None, prefix: str, evaluations: Sequence[Evaluation], step: int) -> None:
    """The means; and to W&B, a table of them by dataset and pictures of the worst scenes."""
    if logger is None:
        return
    from lightning.pytorch.loggers import WandbLogger

    for number, evaluation in enumerate(evaluations):
        name = f"{prefix}{number or ''}"
        logger.log_metrics({f"{name}/{key}": mean for key, mean in evaluation.means.items()}, step)
        if isinstance(logger, WandbLogger) and "score" in evaluation.means:
            pictures, captions = zip(*_worst_scenes(evaluation), strict=True)
            logger.log_image(f"{name}/worst_scenes", list(pictures), step, caption=list(captions))
    if isinstance(logger, WandbLogger):
        names = list(dict.fromkeys(name for each in evaluations for name in each.means))
        rows = [[each.dataset.folder.name, len(each.tokens), *map(each.means.get, names)] for each in evaluations]
        logger.log_table(f"{prefix}/subscores", ["dataset", "scenes", *names], rows, step=step)
    logger.save()


def log_videos(logger: Logger, key: str, videos: Iterable[Tensor], step: int) -> None:
    """The first few of `videos`, each [frames, 3, height, width]. Only W&B takes them, so only then are they made."""
    from lightning.pytorch.loggers import WandbLogger

    from drivegen.datamodules.videos import webm_bytes

    if isinstance(logger, WandbLogger):
        files = [io.BytesIO(webm_bytes(video.movedim(1, -1).cpu().numpy())) for video in islice(videos, VIDEOS)]
        logger.log_video(key, files, step, format=["webm"] * len(files))


def log_report(
    logger: Logger,
    page: Path,
    means: dict[str, float],
    table: tuple[list[str], list[list[object]]],
    charts: dict[str, Figure],
    videos: Sequence[io.BytesIO] = (),
) -> None:
    """A study's means; and to W&B, its table, its charts, its WebM videos and the page that holds them all."""
    from lightning.pytorch.loggers import WandbLogger

    logger.log_metrics({name: mean for name, mean in means.items() if np.isfinite(mean)}, 0)
    if isinstance(logger, WandbLogger):
        import wandb

        logger.log_table("table", *table)
        for name, figure in charts.items():
            logger.log_image(name, [figure])
        if videos:
            logger.log_video("videos", list(videos), format=["webm"] * len(videos))
        logger.experiment.log({"report": wandb.Html(page.read_text("utf-8"), inject=False)})
    logger.save()


def _wandb_options(logger: DictConfig, folder: Path) -> dict[str, Any]:
    if not logger._target_.endswith("WandbLogger"):
        return {}
    if logger.offline:
        # Its crash reports would leave the machine even then.
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        return {"offline": False, "mode": "offline", "resume": None}
    # A resumed run continues its curves.
    if not (path := folder / ".wandb_id").exists():
        path.write_text(os.urandom(8).hex())
    return {"id": path.read_text()}


def _worst_scenes(evaluation: Evaluation) -> Iterator[tuple[np.ndarray, str]]:
    from drivegen.datamodules.rendering.birds_eye import draw_scene

    dataset, scores = evaluation.dataset, evaluation.values["score"]
    scorer, lowest = PDMScorer(dataset, metric=evaluation.metric.name), scores.min(axis=1)
    for row in np.argsort(lowest)[: min(WORST_SCENES, np.isfinite(lowest).sum())]:
        token, seed = evaluation.tokens[row], scores[row].argmin()
        plan = evaluation.plans[row, seed]
        hit_track = str(scorer.explain(plan[None], [token]).collision_track[0])
        faults = [
            f"{name} {value:.2f}" for name in scorer.metric.columns if (value := evaluation.values[name][row, seed]) < 1
        ]
        scene = dataset[dataset.numbers_of([token])[0]]
        yield draw_scene(scene, plan if np.isfinite(plan).all() else None, hit_track), ", ".join([token, *faults])
