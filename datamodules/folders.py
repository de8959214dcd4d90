"""Output folders that are never overwritten, never shared by two runs, and never look finished before they are."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from drivegen.datamodules.errors import AlreadyFinishedError, InputError

UNFINISHED, MOVING = ".unfinished", ".moving"


@contextmanager
def output_folder(out: Path, last: str, resume_key: str | None = None) -> Iterator[Path]:
    """Yield a hidden folder to write into, and move its files to `out` on success, the one named `last` at the end.

    With a `resume_key`, an interrupted run's files are kept for the next run with the same key.
    Files in the hidden folder whose names start with a dot are scratch, and are not moved.
    """
    if out.is_file():
        raise InputError(f"{out}: is a file. Give out= a new or empty folder.")
    work, is_new = out / UNFINISHED, not out.exists()
    _refuse_if_used(out, last)
    work.mkdir(parents=True, exist_ok=True)
    with only_writer(out, work / ".lock"):
        _refuse_if_used(out, last)
        stage = _stage(work, resume_key)
        try:
            yield stage
        except BaseException:
            if resume_key is None or not any(path.is_file() and path.stat().st_size for path in stage.rglob("*")):
                shutil.rmtree(stage if any(each != stage for each in work.glob("[!.]*")) else work)
                if is_new:
                    with suppress(OSError):
                        out.rmdir()
            raise
        paths = sorted(stage.glob("[!.]*"), key=lambda path: path.name == last)
        if not (work / MOVING).exists() and (taken := [path.name for path in paths if (out / path.name).exists()]):
            raise InputError(f"{out / taken[0]}: was put there meanwhile. Move it away, and run this again.")
        (work / MOVING).touch()
        for path in paths:
            # Only a run that was killed in this very loop leaves a folder in the way.
            shutil.rmtree(out / path.name, ignore_errors=True)
            path.replace(out / path.name)
        shutil.rmtree(work, ignore_errors=True)


def only_writer(out: Path, lock: Path) -> AbstractContextManager[object]:
    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it, or give out= another folder.") from None


def is_finished(out: Path, last: str) -> bool:
    """Whether an `output_folder` came to its end, with or without the file `last`."""
    return (out / last).exists() or (any(out.glob("[!.]*")) and not (out / UNFINISHED).exists())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(value: object) -> str:
    """A short name for plain data, such as a `resume_key`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """What tells, without reading them, that files have changed."""
    return sorted((str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files)


def _refuse_if_used(out: Path, last: str) -> None:
    message = f"{out}: already holds files, which are never overwritten. Give out= a new or empty folder."
    if (out / last).exists():
        raise AlreadyFinishedError(message)
    if any(out.glob("[!.]*")) and not (out / UNFINISHED / MOVING).exists():
        raise InputError(message)


def _stage(work: Path, resume_key: str | None) -> Path:
    stage = work / (resume_key or "files")
    if resume_key is None and stage.exists():
        shutil.rmtree(stage)
    if any(earlier != stage for earlier in work.glob("[!.]*")):
        if resume_key is None:
            raise InputError(f"{work.parent}: holds another command's unfinished work. Give out= another folder.")
        print(
            f"{work.parent} holds an unfinished run with other settings, which goes once this one finishes", flush=True
        )
    if stage.exists():
        print(f"Resuming the unfinished run in {work.parent}", flush=True)
    stage.mkdir(exist_ok=True)
    return stage
