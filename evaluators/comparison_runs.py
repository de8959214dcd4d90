"""Finds and reads what is compared: our result folders, and the devkit's CSV files."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drivegen.datamodules.csv_files import Columns, parse_numbers, read_columns
from drivegen.datamodules.errors import InputError, reading
from drivegen.datamodules.folders import UNFINISHED
from drivegen.evaluators.summary import SUMMARY, read_summary
from drivegen.evaluators.versions import TWO_FRAME, V1, V2, Version

DEVKIT_FILE = re.compile(r"\d{4}(\.\d\d){5}\.csv")
TOKEN = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
AVERAGE_ROWS = {"average", "average_all_frames"}
TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
ROUNDING = 1e-4  # how far a spreadsheet may have moved a score
_ONLY_V2 = [name for name in V2.columns if name not in V1.columns]
_TWO_STAGE = "ego_progress_stage_two"


@dataclass(frozen=True)
class Run:
    """One result folder or file."""

    path: Path
    metric: Version
    tokens: list[str]  # sorted
    scores: np.ndarray  # [seeds, scenes, columns]; 0 where invalid
    valid: np.ndarray  # [seeds, scenes]
    notes: list[str]
    config: dict[str, Any] = field(default_factory=dict)
    devkit_mean: float | None = None  # of the score, over valid rows only

    def drives(self) -> dict[str, str]:
        """Each token's drive, where the result lists them."""
        if not (self.path / "drives.csv").is_file():
            return {}
        text = read_columns(self.path / "drives.csv", ["token", "drive"]).text
        return {token: drive.removeprefix("'") for token, drive in zip(text["token"], text["drive"], strict=True)}


def find_runs(path: Path) -> tuple[list[Path], list[str]]:
    """The results at or below `path`, and a note for each job there that left none."""
    if not path.exists():
        raise InputError(f"{path}: does not exist. Give a result folder, a folder of them, or a devkit CSV file.")
    if path.is_file():
        return [path.parent if path.name in (SUMMARY, "scores.csv") and _is_result(path.parent) else path], []
    found, notes = _search(path)
    if not found:
        raise InputError(
            f"{path}: holds no finished result. Give a folder that score, evaluate or train wrote, or name CSV files."
        )
    return found, notes


def read_run(path: Path) -> Run:
    return _read_folder(path) if path.is_dir() else _read_devkit_file(path)


def _is_result(folder: Path) -> bool:
    return (folder / SUMMARY).is_file() and (folder / "scores.csv").is_file()


def _search(folder: Path, above: frozenset[Path] = frozenset()) -> tuple[list[Path], list[str]]:
    if _is_result(folder):
        return [folder], []
    found, notes = [], []
    above |= {folder.resolve()}  # a link may lead back up
    for path in sorted(folder.glob("[!.]*"), key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path.name)):
        if path.is_dir() and path.resolve() not in above:
            inner, inner_notes = _search(path, above)
            is_job = (path / UNFINISHED).exists() or (path.name.isdigit() and (folder / ".sweeps").exists())
            found += inner
            notes += [f"{path} has no finished result, and is left out"] if is_job and not inner else inner_notes
        elif DEVKIT_FILE.fullmatch(path.name):
            found.append(path)
    return found, notes


def _read_folder(folder: Path) -> Run:
    path, remedy = folder / SUMMARY, "Score the plans again."
    with reading(path, "a result's summary", remedy):
        summary = read_summary(folder)
        stated = [float(each["score"]) for each in summary["seeds"]]
        seeds, scenes = len(summary["seeds"]), int(summary["scenes"])
        metric = Version(str(summary["metric"]), str(summary["metric_version"]), tuple(summary["seeds"][0]))
        notes, config = [str(note) for note in summary["notes"]], dict(summary.get("config") or {})
    files = [f"scores_seed{seed}.csv" for seed in range(seeds)] if seeds > 1 else ["scores.csv"]
    tables = [_scene_rows(read_columns(folder / file, ["token", "valid", *metric.columns]), metric) for file in files]
    for file, table, mean in zip(files, tables, stated, strict=True):
        if len(table.tokens) != scenes or table.tokens != tables[0].tokens:
            raise InputError(f"{folder / file}: does not hold the {scenes} scenes that {SUMMARY} counts. {remedy}")
        if abs(table.scores[:, -1].mean() - mean) > ROUNDING:
            raise InputError(f"{folder / file}: was changed, for its mean is not that of {SUMMARY}. {remedy}")
    scores, valid = np.array([table.scores for table in tables]), np.array([table.valid for table in tables])
    return Run(folder, metric, tables[0].tokens, scores, valid, notes, config)


def _read_devkit_file(path: Path) -> Run:
    known = dict.fromkeys([*V1.columns[:-1], *_ONLY_V2, _TWO_STAGE])
    columns = read_columns(path, ["token", "valid", "score"], list(known))
    if _TWO_STAGE in columns.text:
        raise InputError(
            f"{path}: is a two-stage v2 result, whose score needs weights that the file lacks. "
            "Give the file of the devkit's one-stage script."
        )
    metric = V2 if set(_ONLY_V2) & set(columns.text) else V1
    if missing := [name for name in metric.columns if name not in columns.text]:
        raise InputError(f"{path}: has no column named {missing[0]}. Give the file as the devkit wrote it.")
    tokens, scores, valid, average = _scene_rows(columns, metric)
    if not valid.any():
        raise InputError(f"{path}: has no valid scene. See the devkit's log for why they failed.")
    devkit_mean, notes = float(scores[valid, -1].mean()), []
    if metric == V2:
        notes.append(
            f"the devkit's file records no version, and is taken as {V2}; earlier releases of v2 score otherwise"
        )
    if not valid.all():
        notes.append(
            f"{(~valid).sum()} of {len(valid)} rows are invalid. They score 0 here, which makes the file's mean "
            f"{scores[:, -1].mean():.4f}; the devkit leaves them out and gives {devkit_mean:.4f}"
        )
    if abs(average - devkit_mean) > ROUNDING:
        notes.append(f"its average row says {average:.4f} but its valid rows give {devkit_mean:.4f}: it was edited")
    return Run(path, metric, tokens, scores[None], valid[None], notes, devkit_mean=devkit_mean)


class _Rows(NamedTuple):
    tokens: list[str]
    scores: np.ndarray
    valid: np.ndarray
    average: float  # the score in the devkit's last row, or NaN


def _scene_rows(columns: Columns, metric: Version) -> _Rows:
    """A file's scenes, sorted by token."""
    tokens, flags = columns.text["token"], [cell.casefold() for cell in columns.text["valid"]]
    scores = np.stack([parse_numbers(columns, name, allow_missing=True) for name in metric.columns], axis=-1)
    counts, rows, average = Counter(tokens), [], np.nan
    for row, token in enumerate(tokens):
        if token.casefold() in AVERAGE_ROWS:
            average = scores[row, -1]
        elif not TOKEN.fullmatch(token):
            raise columns.error(row, f"{token!r} is not a token. Give the file as it was before a spreadsheet read it.")
        elif counts[token] > 1:
            raise columns.error(row, f"{token} is listed {counts[token]} times. Give each run a file of its own.")
        elif flags[row] not in TRUTH:
            raise columns.error(row, f"valid is {columns.text['valid'][row]!r}. Write True or False.")
        else:
            rows.append(row)
    if not rows:
        raise InputError(f"{columns.path}: has no scenes. Give a file with a row a scene.")
    rows.sort(key=tokens.__getitem__)
    valid = np.array([TRUTH[flags[row]] for row in rows])
    scores = np.where(valid[:, None], scores[rows], 0.0)
    is_fine = (np.abs(scores - 0.5) <= 0.5 + ROUNDING) | (np.isnan(scores) & (np.array(metric.columns) == TWO_FRAME))
    for place, column in np.argwhere(~is_fine)[:1]:
        row, name = rows[place], metric.columns[column]
        raise columns.error(row, f"{name} is {columns.text[name][row]!r} in a valid row. Give a number from 0 to 1.")
    return _Rows([tokens[row] for row in rows], scores, valid, average)
