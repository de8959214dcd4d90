"""`drivegen show`: a page of scenes."""

from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number, reading
from drivegen.datamodules.folders import file_digest, output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.evaluators.closed_loop.rollouts import load_rollouts
from drivegen.evaluators.plans import load_plans
from drivegen.evaluators.report.pages import write_page
from drivegen.evaluators.report.scenes import Cards, Outcome
from drivegen.evaluators.results import read_values
from drivegen.evaluators.summary import read_summary
from drivegen.evaluators.versions import CLS, OLS, V1, V2
from drivegen.scripts.application import as_list, path_of

PAGE = "index.html"
MAX_SCENES = 500


def run(config: DictConfig) -> None:
    datasets = [Dataset(path) for path in (config.data, *as_list(config.generated))]
    outcomes = {} if config.results is None else _read_outcomes(path_of(config.results))
    tokens, how = _chosen(config, datasets[0], outcomes)
    for dataset in datasets:
        dataset.numbers_of(tokens)
    cards, out = Cards(datasets, config.overlay), path_of(config.out)
    with output_folder(out, PAGE) as folder:
        write_page(
            folder / PAGE,
            "scenes.html.jinja",
            title=path_of(config.results).absolute().name if outcomes else datasets[0].folder.name,
            summary=f"{len(tokens)} of {len(outcomes) or len(datasets[0])} scenes, {how}.",
            notes=datasets[0].manifest.notes,
            subscores={*V1.columns, *V2.columns, *CLS.columns} - {"score", "ego_progress"},
            cards=(cards.of(token, outcomes.get(token)) for token in with_progress(tokens, "Drawing", len(tokens))),
        )
    print(f"Wrote {out / PAGE}")


def _chosen(config: DictConfig, dataset: Dataset, outcomes: dict[str, Outcome]) -> tuple[list[str], str]:
    check_number("scenes", config.scenes, 1, MAX_SCENES, whole=True)
    if named := as_list(config.tokens):
        check_number("The number of tokens", len(named), 1, MAX_SCENES)
        if not all(isinstance(token, str) for token in named):
            raise InputError("""Some of tokens= look like numbers. Quote each: "tokens=['7186e23637965344']".""")
        return named, "as named"
    if outcomes:
        return sorted(outcomes, key=lambda token: outcomes[token].scores["score"])[: config.scenes], "worst first"
    numbers = np.linspace(0, len(dataset) - 1, min(config.scenes, len(dataset))).round().astype(int)
    return [dataset.tokens[number] for number in numbers], "evenly spaced"


def _read_outcomes(folder: Path) -> dict[str, Outcome]:
    with reading(folder, "a result", "Give the folder that `drivegen evaluate` or `drivegen score` wrote."):
        summary, scores = read_summary(folder), read_values(folder)
        if summary["metric"] in (CLS.name, OLS.name):
            rollouts = load_rollouts(folder) if summary["metric"] == CLS.name else {}
            return {token: Outcome(values, rollout=rollouts.get(token)) for token, values in scores.items()}
        path = folder / "plans.npz" if (folder / "plans.npz").exists() else path_of(summary["config"]["plans"])
        if (scored := summary["config"].get("plans_digest")) and scored != file_digest(path):
            raise InputError(f"{path}: has changed since {folder} was made of it. Score it again.")
        runs = [dict(zip(*run, strict=True)) for run in load_plans(path)]
        return {
            token: Outcome(values, np.stack([run[token] for run in runs]), metric=summary["metric"])
            for token, values in scores.items()
        }
