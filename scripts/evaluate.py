"""`drivegen evaluate`: a planner's plans on a dataset, and their PDM score."""

import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig, ListConfig

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.evaluators.evaluation import Evaluation
from drivegen.evaluators.measuring import Sampling, measure, sensors_of, whole_run
from drivegen.evaluators.pdms.scenes import UNSCORABLE
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.plan_shapes import are_valid
from drivegen.evaluators.plans import MAX_SEEDS, Plans, save_plans
from drivegen.evaluators.results import describe, invalid_notes, save_measures
from drivegen.evaluators.scoring import scorable_tokens
from drivegen.evaluators.submission import save_submission, team_fields
from drivegen.evaluators.summary import SUMMARY
from drivegen.evaluators.versions import CLS, OLS
from drivegen.models.checkpoints import read_checkpoint
from drivegen.scripts.application import as_list, build, metric_of, path_of, settings_of
from drivegen.scripts.loggers import log_evaluations, name_run, open_logger
from drivegen.scripts.planners import check_is_as_trained, find_own_code, make_planner, ready_to_plan, untrained_notes
from drivegen.scripts.ranks import is_first_rank, make_trainer, on_ranks, rank

# Pictures go through a CPU's cache best a few at a time; without pictures, a batch's overhead is all there is.
SCENES_A_CORE, BATCH_SIZE = 4, 64


def run(config: DictConfig) -> None:
    if config.get("model") is None and not config.checkpoint:
        raise InputError("model= or checkpoint= must be given. See `drivegen evaluate --help`.")
    if config.submission:
        team_fields(dict(config.team))
    if config.samples and isinstance(config.checkpoint, ListConfig) and len(config.checkpoint) > 1:
        raise InputError("samples= is for one planner at a time. Sweep over the checkpoints with -m.")
    find_own_code()
    name_run(config)
    for path in as_list(config.checkpoint) if config.get("model") else ():
        check_is_as_trained(config.model, read_checkpoint(str(path)))
    out, tokens = path_of(config.out), _tokens_to_plan(config)
    with output_folder(out, SUMMARY) if is_first_rank() else nullcontext(out) as folder:
        on_ranks(_evaluate, config, tokens, folder)
    if is_first_rank():
        print(f"Wrote {out}")


def _is_simulated(config: DictConfig) -> bool:
    return metric_of(config) in (CLS.name, OLS.name)


def _tokens_to_plan(config: DictConfig) -> list[str]:
    """A submission needs every scene, and a dataset with nothing to score is still worth its plans."""
    if _is_simulated(config):
        return scorable_tokens(PDMScorer(config.data), config.subset)
    scorer = PDMScorer(config.data, metric=metric_of(config))
    if config.submission or not scorer.can_score(scorer.dataset.tokens).any():
        return scorer.dataset.tokens
    return scorable_tokens(scorer, config.subset)


def _evaluate(config: DictConfig, tokens: list[str], folder: Path) -> None:
    # All are read first, so that a bad one is not found after the others have run.
    checkpoints = [read_checkpoint(str(path)) for path in as_list(config.checkpoint)]
    dataset, record = Dataset(config.data), settings_of(config)
    if len(checkpoints) == 1:
        record["trained"] = checkpoints[0].config
    elif checkpoints:
        record["trained"] = [checkpoint.config for checkpoint in checkpoints]
    torch.manual_seed(config.seed)
    planners = (make_planner(config.get("model"), each) for each in checkpoints or [None])  # type: ignore[list-item]
    if _is_simulated(config):
        from drivegen.scripts.simulate import simulate

        return simulate(config, list(planners), dataset, tokens, folder, record)
    evaluations, notes = [], []
    for planner in planners:
        evaluations.append(_run_planner(planner, config, dataset, tokens))
        notes = untrained_notes(planner, config)
    evaluation = Evaluation.of_seeds(evaluations)
    if is_first_rank():
        _save(evaluation, config, record, folder, notes)
        with open_logger(config, folder, record) as logger:
            log_evaluations(logger, "test", [evaluation], step=0)


def _run_planner(planner: Any, config: DictConfig, dataset: Dataset, tokens: list[str]) -> Evaluation:
    sensors, is_on_cpu = sensors_of(planner), config.device == "cpu"
    sampling = Sampling(config.samples, config.temperature, config.seed)
    sampling.check(planner)
    usual = min(SCENES_A_CORE * torch.get_num_threads(), BATCH_SIZE) if sensors and is_on_cpu else BATCH_SIZE
    batch_size = config.batch_size or usual
    loader = scene_loader(dataset, sensors, batch_size, config.workers, tokens)
    steps = math.ceil(len(tokens) / batch_size / config.trainer.devices)
    # An iterator, for Lightning refuses a loader that says it has nothing for this rank.
    batches = with_progress(loader, "Planning", steps) if is_first_rank() else iter(loader)
    torch.manual_seed(config.seed + rank())
    if is_on_cpu and config.trainer.devices == 1 and not isinstance(planner, torch.nn.Module):
        # With no weights to place and no ranks to gather, importing Lightning would take longer than the work.
        metrics = [build(metric) for metric in config.evaluator.metrics.values()]
        with torch.no_grad():
            return whole_run([measure(planner, batch, dataset, metrics, sampling) for batch in batches], metrics)

    trainer = make_trainer(config, logger=False, enable_progress_bar=False)
    ready_to_plan(planner, dataset, trainer.strategy.root_device, trainer.precision)
    evaluator = build(config.evaluator, _partial_=True)(planner, [dataset], sampling=sampling)
    trainer.test(evaluator, batches, verbose=False)
    return evaluator.evaluations[0]


def _save(evaluation: Evaluation, config: DictConfig, record: dict[str, Any], folder: Path, notes: list[str]) -> None:
    plans, dataset = evaluation.plans, evaluation.dataset
    if plans.shape[1] > MAX_SEEDS:
        raise InputError(f"There are {plans.shape[1]} plans a scene. Give at most {MAX_SEEDS} seeds.")
    save_plans(
        folder / "plans.npz",
        Plans(evaluation.tokens, plans[:, 0] if plans.shape[1] == 1 else plans),
        evaluation.samples,
    )
    if config.submission:
        save_submission(folder / "submission.pkl", evaluation.runs, dict(config.team))
    if results := evaluation.results(notes):
        results.save(folder, record)
        results.show()
        return
    save_measures(
        folder,
        evaluation.tokens,
        {name: each.T for name, each in evaluation.values.items() if name in evaluation.means},
    )
    print(f"Planned {len(plans)} scenes. {describe(evaluation.means)}".strip())
    for note in *notes, *invalid_notes(are_valid(plans)):
        print(f"Note: {note}")
    if "score" in evaluation.values:
        cause = "can be scored" if dataset.manifest.maps else "can be scored, as it has no map"
        print(f"Note: there is no {evaluation.metric.name.upper()}: no scene of {dataset.folder} {cause}. {UNSCORABLE}")
