"""The folder of a training run or a study. Unlike other outputs', its files are in view as they come."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import yaml

from drivegen.datamodules.errors import AlreadyFinishedError, InputError, reading, some_of
from drivegen.datamodules.folders import UNFINISHED, only_writer, whole_file

CONFIG, FINISHED, LOCK = "config.yaml", "training.json", ".lock"
REPORT = "report.html"
# These may differ when a run resumes: they say how fast it goes or how it is watched, or they mend a diverged run.
FREE_SETTINGS = (
    *(
        "out",
        "cache",
        "device",
        "compile",
        "export",
        "resume",
        "threads",
        "checkpoint_steps",
        "logger",
        "datamodule.workers",
    ),
    *("trainer.precision", "trainer.gradient_clip_val", "trainer.log_every_n_steps", "trainer.max_time"),
    *("metric.threads", "evaluator.metrics.pdms.threads"),
)


@contextmanager
def run_folder(out: Path, settings: dict[str, Any], resume: bool) -> Iterator[None]:
    """Hold `out` for a run with these settings: a new one, or the same one unfinished."""
    with _held(out, CONFIG):
        # A run that failed before its first checkpoint has nothing to lose.
        if any(out.glob("*.ckpt")):
            _check_resumable(out, settings, resume)
        _record(out / CONFIG, settings)
        yield


@contextmanager
def study_folder(out: Path, command: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold `out` for a command of several steps. It may run there again, with the same settings."""
    record = out / f"{command}.yaml"
    with _held(out, record.name):
        # The report comes first among its results. Without one there are only steps, which are named by their settings.
        if (out / REPORT).exists() and (changed := _changed(record, settings)):
            names = some_of([each.partition("=")[0] for each in changed])
            raise InputError(
                f"{out}: holds a result with another {names}, which is never overwritten. Give out= a new folder."
            )
        _record(record, settings)
        yield


def _held(out: Path, record: str) -> AbstractContextManager[object]:
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / record).exists()):
        raise InputError(f"{out}: already holds files, which are never overwritten. Give out= a new or empty folder.")
    if (out / UNFINISHED).exists():
        raise InputError(f"{out}: another run is writing here, or was stopped. Give out= another folder.")
    out.mkdir(parents=True, exist_ok=True)
    return only_writer(out, out / LOCK)


def _record(path: Path, settings: dict[str, Any]) -> None:
    with whole_file(path) as partial:
        partial.write_text(yaml.safe_dump(settings, sort_keys=False))


def _changed(record: Path, settings: dict[str, Any]) -> list[str]:
    with reading(record, "a run's settings", "Give out= a new or empty folder."):
        earlier, now = dict(flat(yaml.safe_load(record.read_text()))), dict(flat(settings))
    return [f"{key}={earlier.get(key)}" for key in earlier | now if earlier.get(key) != now.get(key)]


def _check_resumable(out: Path, settings: dict[str, Any], resume: bool) -> None:
    changed = _changed(out / CONFIG, settings)
    if (out / FINISHED).exists():
        kind = InputError if changed else AlreadyFinishedError
        raise kind(f"{out}: holds a finished run, which is never overwritten. Give out= a new or empty folder.")
    if changed:
        raise InputError(
            f"{out}: holds an unfinished run with other settings ({some_of(changed)}). "
            "Give those to resume it, or give out= a new folder."
        )
    if not resume:
        raise InputError(f"{out}: holds an unfinished run. Give resume=true to go on with it, or another out=.")


def flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if (key := f"{prefix}{name}") not in FREE_SETTINGS:
            yield from flat(value, f"{key}.") if isinstance(value, dict) else [(key, value)]
