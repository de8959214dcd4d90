"""`drivegen coeval`: one planner on real and generated video of the same scenes."""

import csv
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from hydra import compose
from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.folders import digest, whole_file
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators.bpt import MAX_PERMUTATIONS, MAX_SAMPLES, MIN_PERMUTATIONS, MIN_SAMPLES
from drivegen.evaluators.coevaluation import Coevaluation, Trial
from drivegen.evaluators.fvd import Features, video_features
from drivegen.evaluators.measuring import Sampling
from drivegen.evaluators.report import coeval as report
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator import sampling as generating
from drivegen.models.generator.generator import Generator
from drivegen.models.learning import fingerprint
from drivegen.scripts.application import build, path_of, settings_of
from drivegen.scripts.loggers import log_report, name_run, open_logger
from drivegen.scripts.planners import check_reads_only_clip, find_own_code, make_planner
from drivegen.scripts.printing import print_table
from drivegen.scripts.ranks import torch_device
from drivegen.scripts.run_folder import REPORT, study_folder
from drivegen.scripts.steps import Steps, identity, steps_of
from drivegen.scripts.variants import Variant, variants_of


def run(config: DictConfig) -> None:
    find_own_code()
    # More variants may be added to a folder, as the rows that it has stay as they are.
    shaping = {key: value for key, value in settings_of(config).items() if key not in ("variants", "videos", "sweep")}
    with study_folder(path_of(config.out), "coeval", identity(shaping)):
        coevaluate(config)


def coevaluate(config: DictConfig) -> None:
    name_run(config)
    out, real, steps = path_of(config.out), Dataset(config.data), steps_of(config)
    variants = variants_of(config, real)
    _check_inputs(config, real, variants)
    _check_no_row_is_lost(out / "coeval.csv", variants)
    trials = _Trials(config, steps, real)
    reference = trials.run("reference", config.data)
    study = Coevaluation(
        reference,
        {name: trials.run(name, each.dataset(name, config.data, steps), reference) for name, each in variants.items()},
        trials.network.name if trials.network else None,
    )
    planner = path_of(config.planner).name if config.planner else config.model._target_.rpartition(".")[2]
    drives = len(set(real.manifest.drives))
    summary = f"{planner} and {path_of(config.generator).name} on {len(real)} scenes of {drives} drives"
    summary += f", {config.samples} samples a set at temperature {config.temperature:g}." if config.samples else "."
    report.write_report(out / REPORT, study, out.absolute().name, summary)
    study.save(out)
    with open_logger(config, out, settings_of(config)) as logger:
        if logger:
            _log(logger, study, out)
    _show(study, summary)
    print(f"Wrote {out / REPORT}")


class _Trials:
    def __init__(self, config: DictConfig, steps: Steps, real: Dataset) -> None:
        self.config, self.steps, self.device = config, steps, torch_device(config.device)
        usual = "probe" if real.manifest.origins == ["rendered"] else "i3d"
        features = config.get("features") or compose("coeval", [f"features={usual}"]).features
        self.network = build(features).eval().to(self.device) if config.fvd else None

    def run(self, name: str, data: str | Path, reference: Trial | None = None) -> Trial:
        config, dataset = self.config, Dataset(data)
        # With one seed for two sets, the plans would be alike by luck shared and not by what the planner sees.
        seed = zlib.crc32(f"{config.seed} {name if reference else ''}".encode(errors="replace"))
        settings = {key: config[key] for key in ("samples", "temperature", "subset")} | {"seed": seed, "data": data}
        settings |= {"checkpoint": config.planner} | (
            {"model": settings_of(config.model)} if config.get("model") else {}
        )
        choices = []
        if reference and config.samples:
            choices = ["evaluator=bpt"]
            test = {"reference": reference.result / "plans.npz"} | settings_of(config.bpt)
            settings["evaluator.metrics.bpt"] = test
        return Trial(
            dataset, self.steps.run("evaluate", f"plans-{name}", *choices, **settings), self._features(dataset)
        )

    def _features(self, dataset: Dataset) -> Features | None:
        if self.network is None:
            return None
        path = self.steps.folder / f"features-{digest([dataset.manifest.seals, fingerprint(self.network)])}.npy"
        if not path.exists():
            with whole_file(path) as partial, partial.open("wb") as file:
                np.save(file, video_features(self.network, dataset, self.device))
        return np.load(path)


def _check_inputs(config: DictConfig, real: Dataset, variants: dict[str, Variant]) -> None:
    if len(real) < 2:
        raise InputError(f"{real.folder}: has one scene. Give more.")
    if config.samples:
        check_number("samples", config.samples, MIN_SAMPLES, MAX_SAMPLES, whole=True)
    check_number("bpt.permutations", config.bpt.permutations, MIN_PERMUTATIONS, MAX_PERMUTATIONS, whole=True)
    generating.Sampling(config.generate.steps, config.generate.guidance)
    if config.planner is None and not config.get("model"):
        raise InputError("planner= or model= must be given. See `drivegen coeval --help`.")
    planner = make_planner(config.get("model"), config.planner and read_checkpoint(str(config.planner)))
    check_reads_only_clip(planner)
    Sampling(config.samples, config.temperature).check(planner)
    if any("checkpoint" in (each.settings or {}) for each in variants.values()):
        read_checkpoint(str(config.generator)).build_a(Generator).check_dataset(real)


def _check_no_row_is_lost(table: Path, variants: dict[str, Variant]) -> None:
    if table.exists():
        with table.open(newline="", encoding="utf-8") as file:
            lost = [row[0] for row in list(csv.reader(file))[1:] if not {row[0], row[0][1:]} & variants.keys()]
        if lost:
            raise InputError(
                f"{table}: has a row for {lost[0]}, which would be lost. Ask for it, or give another out=."
            )


def _show(study: Coevaluation, summary: str) -> None:
    headings = report.headings_of(study)
    rows = [[name, *(f"{row[key]:.3f}" for key in headings)] for name, row in study.table.items()]
    print(summary)
    print_table(["variant", *headings.values()], rows)
    for sky, predicted, true in study.drops:
        print(f"Drop in PDMS under {sky}: predicted {predicted:.3f}, true {true:.3f}")
    for note in study.notes:
        print(f"Note: {note}")


def _log(logger: Any, study: Coevaluation, out: Path) -> None:
    means = {f"{name}/{key}": each.mean for name, row in study.table.items() for key, each in row.items()}
    videos = [
        io.BytesIO(webm_bytes(np.concatenate([real[0], made[0]], axis=2), real[1]))
        for name in report.compared_variants(study)
        for number in report.most_different(study, study.trials[name])
        for real, made in [(report.frames_of(study.real, number), report.frames_of(study.trials[name], number))]
        if len(real[0]) == len(made[0])
    ]
    log_report(logger, out / REPORT, means, study.rows, report.charts_of(study), videos)
