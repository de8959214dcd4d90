"""`drivegen align`: how well PDMS and OLS predict closed-loop driving."""

from itertools import chain
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import whole_file
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.scene.log import FUTURE_FRAMES
from drivegen.datamodules.sources.town.source import town_of
from drivegen.datamodules.threads import on_all_cores
from drivegen.evaluators.alignment import LEAST_PLANNERS, PDMS_HORIZON_S, Alignment, Bench, Correlation, Sweep
from drivegen.evaluators.closed_loop.driving import ClosedLoop, OpenLoop
from drivegen.evaluators.measuring import sensors_of
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.report import alignment as report
from drivegen.evaluators.scoring import scorable_tokens
from drivegen.evaluators.statistics import estimate_columns
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.planners.learned import LearnedPlanner
from drivegen.scripts.application import as_list, path_of, settings_of
from drivegen.scripts.families import Entrant, learned, rule_based
from drivegen.scripts.loggers import log_report, name_run, open_logger
from drivegen.scripts.planners import find_own_code, ready_to_plan
from drivegen.scripts.printing import print_table
from drivegen.scripts.ranks import torch_device
from drivegen.scripts.run_folder import REPORT, study_folder
from drivegen.scripts.steps import identity, steps_of

OWN_FAMILY, TRAIN_SCENES, TOWN_SCENES_PER_LOG = "checkpoints", 1024, 4
HEADER = ["metric", "family", *estimate_columns(["spearman", "pearson"]), "planners"]


def run(config: DictConfig) -> None:
    find_own_code()
    name_run(config)
    out, loop = path_of(config.out), ClosedLoop(**settings_of(config.closed_loop))
    sweep = Sweep(**{key: as_list(values) for key, values in (config.sweep or {}).items()})
    with study_folder(out, "align", identity(settings_of(config))):
        ours, own = rule_based(config.rule_based), _own(config)
        dataset = Dataset(
            config.data
            or _town(config, "town", config.scenes, config.seed, any(sensors_of(each.planner) for each in own))
        )
        for each in own:
            ready_to_plan(each.planner, dataset, torch_device(config.device))
        # One horizon for all, which the shortest plans set.
        horizon_s = 5 if all(each.planner.poses == FUTURE_FRAMES for each in own) else 3
        tokens = scorable_tokens(PDMScorer(dataset), config.subset)
        bench = Bench(
            dataset, tokens, loop, OpenLoop(duration_s=loop.duration_s, horizon_s=horizon_s), sweep, config.device
        )
        if config.learned and any(config.learned.values()):
            ours += learned(config.learned, _training_data(config, dataset), config.seed, config.threads)
        if len(entrants := ours + own) < LEAST_PLANNERS:
            raise InputError(f"There are {len(entrants)} planners. A correlation needs {LEAST_PLANNERS} or more.")
        # Others' planners may not be safe in several threads.
        work = chain(
            map(bench, [each.planner for each in own]),
            on_all_cores(bench, [each.planner for each in ours], config.threads),
        )
        scores, entrants = list(with_progress(work, "Driving planners", len(entrants))), own + ours
        study = Alignment(
            [each.name for each in entrants],
            np.array([each.family for each in entrants]),
            {name: np.array([each[name] for each in scores]) for name in scores[0]},
            dataset.drives[dataset.numbers_of(tokens)],
        )
        notes = list(dataset.manifest.notes)
        notes += [f"a subset: {len(tokens)} of the dataset's {len(dataset)} scenes"] * (len(tokens) < len(dataset))
        notes += ["OLS is of 3 s ahead alone, as some plans have 8 poses"] * (horizon_s == 3) + loop.notes_on(
            bench.ticks
        )
        summary = (
            f"{len(entrants)} planners on {len(tokens)} scenes of {len(set(study.drives))} drives, by {loop.version}."
        )
        _save(config, out, study, tokens, summary, notes)
    print(summary)
    cells = [
        [row.metric, row.family, str(row.planners), f"{row.spearman:.2f}", f"{row.pearson:.2f}"]
        for row in study.correlations
    ]
    print_table(["metric", "family", "planners", "Spearman with CLS", "Pearson with CLS"], cells)
    print(*(f"Note: {note}" for note in notes), f"Wrote {out / REPORT}", sep="\n")


def _town(config: DictConfig, name: str, scenes: int, seed: int, clips: bool = False) -> Path:
    source = {"scenes": scenes, "scenes_per_log": TOWN_SCENES_PER_LOG, "seed": seed}
    return steps_of(config).run("prepare", name, "source=town", source=source, clips=clips)


def _training_data(config: DictConfig, scored: Dataset) -> Dataset:
    town = town_of(scored)
    data = Dataset(config.train_data or _town(config, "train", TRAIN_SCENES, (town.seed if town else config.seed) + 1))
    data.check_shares_no_drive_with(scored)
    return data


def _own(config: DictConfig) -> list[Entrant]:
    paths = map(str, as_list(config.checkpoint))
    return [Entrant(path, OWN_FAMILY, read_checkpoint(path).build_a(LearnedPlanner)) for path in paths]


def _cells(row: Correlation) -> list[object]:
    return [row.metric, row.family, *row.spearman, *row.pearson, row.planners]


def _save(config: DictConfig, out: Path, study: Alignment, tokens: list[str], summary: str, notes: list[str]) -> None:
    charts = report.charts_of(study, settings_of(config.closed_loop) | {"horizon_s": PDMS_HORIZON_S})
    report.write_report(out / REPORT, study, charts, out.absolute().name, summary, notes)
    with whole_file(out / "scenes.npz") as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, tokens=tokens, planners=study.names, **study.scores)
    means, rows = [each.mean(axis=1).tolist() for each in study.scores.values()], list(map(_cells, study.correlations))
    tables = {
        "planners.csv": (
            ["planner", "family", *study.scores],
            zip(study.names, study.families.tolist(), *means, strict=True),
        ),
        "sweeps.csv": (
            ["setting", *HEADER],
            [[name, *_cells(row)] for name, each in study.swept.items() for row in each],
        ),
        "alignment.csv": (HEADER, rows),
    }
    for name, (header, cells) in tables.items():
        with whole_file(out / name) as partial:
            write_csv(partial, header, cells)
    with open_logger(config, out, settings_of(config)) as logger:
        if logger:
            figures = {f"{row.metric}/{row.family}/spearman": row.spearman.mean for row in study.correlations}
            log_report(logger, out / REPORT, figures, (HEADER, rows), charts)
