"""`drivegen repair`: fine-tune a clear-day planner on generated rain and night, beside a control."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.folders import whole_file
from drivegen.evaluators.coevaluation import Trial
from drivegen.evaluators.repair import DAY, SKIES, Repair, repairs
from drivegen.evaluators.report.pages import write_page
from drivegen.evaluators.statistics import estimate_columns
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.generator import Generator
from drivegen.models.generator.sampling import Sampling
from drivegen.models.precision import precision_for
from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.callbacks import BEST
from drivegen.scripts.loggers import log_report, name_run, open_logger
from drivegen.scripts.planners import check_reads_only_clip, find_own_code, make_planner
from drivegen.scripts.printing import print_table
from drivegen.scripts.ranks import torch_device
from drivegen.scripts.run_folder import REPORT, study_folder
from drivegen.scripts.steps import Steps, identity, steps_of

CLEAR_NOON = {"weather": "clear", "hour": 12}
TOWN_SKIES = {
    DAY: CLEAR_NOON,
    "rain": CLEAR_NOON | {"weather": "rain"},
    "night": {"weather": "clear", "sun_elevation_deg": -30},
}


def run(config: DictConfig) -> None:
    find_own_code()
    name_run(config)
    out, steps = path_of(config.out), steps_of(config)
    check_number("tuning.generated_share", config.tuning.generated_share, 0.01, 0.99)
    Sampling(config.generate.steps, config.generate.guidance)
    start = config.planner and read_checkpoint(str(config.planner))
    check_reads_only_clip(make_planner(None if start else config.model, start))
    generator = read_checkpoint(str(config.generator)).build_a(Generator)
    with study_folder(out, "repair", identity(settings_of(config))):
        data, tests = _datasets(config, steps)
        for generated_from in data, tests[DAY]:
            generator.check_dataset(Dataset(generated_from))
        planners = _planners(config, steps, data, start.config["model"] if start else settings_of(config.model))

        def trial(planner: str, name: str, scenes: str | Path) -> Trial:
            settings = {"data": scenes, "checkpoint": planners[planner], "subset": config.subset}
            return Trial(Dataset(scenes), steps.run("evaluate", f"plans-{planner}-{name}", **settings), None)

        rows = repairs(
            {planner: {sky: trial(planner, sky, tests[sky]) for sky in tests} for planner in planners},
            {
                sky: trial("clear_day", f"generated-{sky}", _generated(config, steps, "test", tests[DAY], sky))
                for sky in tests
            },
        )
        _save(config, out, rows)
    print_table(
        ["PDMS", *rows], [[name, *(f"{getattr(row, name):.3f}" for row in rows.values())] for name in Repair._fields]
    )
    print(f"Wrote {out / REPORT}")


def _datasets(config: DictConfig, steps: Steps) -> tuple[Any, dict[str, Any]]:
    if config.data is None and not any(config.tests.values()):

        def town(name: str, **source: Any) -> Path:
            source["scenes_per_log"] = 8
            return steps.run("prepare", name, "source=town", source=source, view=None, lidar={"pixels_per_m": 1})

        seed, test = config.town.seed, {"scenes": config.town.test_scenes, "seed": config.town.seed + 1}
        data = town("train", scenes=config.town.train_scenes, seed=seed, **CLEAR_NOON)
        return data, {sky: town(f"test-{sky}", **test, **settings) for sky, settings in TOWN_SKIES.items()}
    if config.data is None or not all(config.tests.values()):
        raise InputError("Give all of data=, tests.day=, tests.rain= and tests.night=, or none of them for the town.")
    for path in config.tests.values():
        Dataset(str(path)).check_shares_no_drive_with(Dataset(config.data))
    return config.data, {sky: str(path) for sky, path in config.tests.items()}


def _planners(config: DictConfig, steps: Steps, data: Any, model: dict[str, Any]) -> dict[str, Any]:
    def trained(name: str, length: int, **settings: Any) -> Path:
        trainer: dict[str, Any] = {"max_steps": length, "max_epochs": -1, "gradient_clip_val": 10}
        trainer["precision"] = precision_for(config.precision, torch_device(config.device))
        # Nothing is held out, so each planner is its run's last, and no test has a say in it.
        settings |= {"datamodule": {"batch_size": config.batch_size, "val_share": 0}, "seed": config.seed}
        return steps.run("train", f"planner-{name}", "~model", trainer=trainer, **settings) / BEST

    start = config.planner or trained("clear_day", config.steps, data=data, model=model)
    tuning = {"checkpoint": start, "model": model | {"learning_rate": config.tuning.learning_rate}}
    share = config.tuning.generated_share
    mixture = {data: 1 - share} | {_generated(config, steps, "train", data, sky): share / len(SKIES) for sky in SKIES}
    return {
        "clear_day": start,
        "control": trained("control", config.tuning.steps, data=data, **tuning),
        "repaired": trained("repaired", config.tuning.steps, data=mixture, **tuning),
    }


def _generated(config: DictConfig, steps: Steps, name: str, data: Any, sky: str) -> Path:
    settings = {"data": data, "checkpoint": config.generator, "seed": config.seed, "precision": config.precision}
    settings |= settings_of(config.generate) | {"refine": name == "test" or config.tuning.refine}
    return steps.run("generate", f"video-{name}-{sky}", f"conditions={'logged' if sky == DAY else sky}", **settings)


def _save(config: DictConfig, out: Path, rows: dict[str, Repair]) -> None:
    summary = f"{config.tuning.steps} steps of fine-tuning, on video by {path_of(config.generator).name}."
    write_page(
        out / REPORT,
        "repair.html.jinja",
        title=out.absolute().name,
        summary=summary,
        notes=[],
        rows=rows,
        names=Repair._fields,
    )
    header = ["sky", *estimate_columns(Repair._fields)]
    table: list[list[object]] = [[sky, *(number for each in row for number in each)] for sky, row in rows.items()]
    with whole_file(out / "repair.csv") as partial:
        write_csv(partial, header, table)
    with open_logger(config, out, settings_of(config)) as logger:
        if logger:
            means = {f"{sky}/{name}": each.mean for sky, row in rows.items() for name, each in row._asdict().items()}
            log_report(logger, out / REPORT, means, (header, table), {})
