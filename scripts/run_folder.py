"""A training run's folder. Unlike other outputs, its files are in view as they come and are never cleared away."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from drivegen.datamodules.errors import InputError, reading, some_of
from drivegen.datamodules.folders import whole_file

CONFIG, FINISHED, LOCK = "config.yaml", "training.json", ".lock"
# These may differ when a run resumes: they say how fast it goes or how it is watched, or they mend a diverged run.
FREE_SETTINGS = (
    *("out", "device", "compile", "export", "resume", "threads", "checkpoint_steps", "logger", "datamodule.workers"),
    *("trainer.precision", "trainer.gradient_clip_val", "trainer.log_every_n_steps", "trainer.max_time"),
    *("metric.threads", "evaluator.metrics.pdms.threads"),
)


class AlreadyFinishedError(InputError):
    """The folder holds this very run, finished."""


@contextmanager
def run_folder(out: Path, settings: dict[str, Any], resume: bool) -> Iterator[None]:
    """Hold `out` for a run with these settings: a new one, or the same one unfinished."""
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / CONFIG).exists()):
        raise InputError(f"{out}: already holds files, which are never overwritten. Give out= a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it, or give out= another folder.") from None
    with lock:
        # A run that failed before its first checkpoint has nothing to lose.
        if any(out.glob("*.ckpt")):
            _check_resumable(out, settings, resume)
        with whole_file(out / CONFIG) as partial:
            partial.write_text(yaml.safe_dump(settings, sort_keys=False))
        yield


def _check_resumable(out: Path, settings: dict[str, Any], resume: bool) -> None:
    with reading(out / CONFIG, "a run's settings", "Give out= a new or empty folder."):
        earlier, now = dict(_flat(yaml.safe_load((out / CONFIG).read_text()))), dict(_flat(settings))
    changed = [f"{key}={earlier.get(key)}" for key in earlier | now if earlier.get(key) != now.get(key)]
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


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if (key := f"{prefix}{name}") not in FREE_SETTINGS:
            yield from _flat(value, f"{key}.") if isinstance(value, dict) else [(key, value)]
