"""A folder of results: `scores.csv` and `summary.json`."""

import csv
import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import reading
from drivegen.evaluators.statistics import intervals_where_known
from drivegen.evaluators.summary import FORMAT, FORMAT_VERSION, SUMMARY, by_column
from drivegen.evaluators.versions import TWO_FRAME, V1, Version


@dataclass(frozen=True)
class Results:
    dataset: Dataset
    tokens: list[str]
    scores: np.ndarray  # [seeds, scenes, columns]; two-frame comfort may be NaN
    valid: np.ndarray  # [seeds, scenes]
    notes: Sequence[str] = ()
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)  # besides PDMS: [seeds, scenes], NaN if unknown
    metric: Version = V1

    @cached_property
    def summary(self) -> dict[str, Any]:
        drives, over_seeds = self.dataset.drives[self.dataset.numbers_of(self.tokens)], _known_means(self.scores)
        intervals = intervals_where_known(over_seeds, drives)
        notes = [*self.dataset.manifest.notes, *self.notes]
        if is_subset := len(self.tokens) < len(self.dataset):
            notes.append(f"a subset: {len(self.tokens)} of the dataset's {len(self.dataset)} scenes")
        notes += invalid_notes(self.valid)
        if lacking := int(np.isnan(over_seeds).any(axis=1).sum()):
            notes.append(f"{lacking} scenes have no plan for the frame before, so their score leaves out {TWO_FRAME}")
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "metric": self.metric.name,
            "metric_version": self.metric.version,
            **by_column(self.metric.columns, _known_means(over_seeds)),
            "interval": None if np.isnan(intervals).all() else by_column(self.metric.columns, intervals),
            "seeds": [by_column(self.metric.columns, _known_means(seed)) for seed in self.scores],
            "measures": {name: known_mean(values) for name, values in self.measures.items()},
            "scenes": len(self.tokens),
            "dataset_scenes": len(self.dataset),
            "subset": is_subset,
            "invalid": int((~self.valid).sum()),
            "drives": len(set(drives.tolist())),
            "notes": notes,
        }

    def save(self, folder: Path, config: dict[str, Any]) -> None:
        self._save_scores(folder / "scores.csv", _known_means(self.scores), np.logical_and.reduce(self.valid))
        drives = self.dataset.drives[self.dataset.numbers_of(self.tokens)].tolist()
        write_csv(folder / "drives.csv", ("token", "drive"), zip(self.tokens, drives, strict=True))
        save_measures(folder, self.tokens, self.measures)
        if len(self.scores) > 1:
            for seed, (scores, valid) in enumerate(zip(self.scores, self.valid, strict=True)):
                self._save_scores(folder / f"scores_seed{seed}.csv", scores, valid)
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in ("drivegen", "numba", "numpy")
        }
        (folder / SUMMARY).write_text(
            json.dumps(self.summary | {"config": config, "versions": versions}, indent=1) + "\n"
        )

    def show(self) -> None:
        summary = self.summary
        seeds = summary["seeds"] if len(summary["seeds"]) > 1 else []
        headers = [*(f"seed {seed}" for seed in range(len(seeds))), "mean", "95% interval"]
        table = Table("", *(Column(header, justify="right") for header in headers), box=None)
        for name in self.metric.columns:
            bounds = (summary["interval"] or {}).get(name)
            interval = "{:.4f} to {:.4f}".format(*bounds) if bounds else "needs 2 drives" * (summary[name] is not None)
            cells = ["none" if means[name] is None else f"{means[name]:.6f}" for means in (*seeds, summary)]
            table.add_row(name, *cells, interval, style="bold" if name == "score" else None)
        # Wide enough that no number is ever cut short.
        console = Console(markup=False, highlight=False, width=80 + 12 * len(seeds))
        console.print(f"{self.metric} on {summary['scenes']} scenes of {summary['drives']} drives", table)
        if measures := describe(summary["measures"]):
            console.print(measures, soft_wrap=True)
        for note in summary["notes"]:
            console.print(f"Note: {note}", soft_wrap=True)

    def _save_scores(self, path: Path, scores: np.ndarray, valid: np.ndarray) -> None:
        rows = zip(self.tokens, valid.tolist(), *scores.T.tolist(), strict=True)
        write_csv(path, ("token", "valid", *self.metric.columns), rows)


def invalid_notes(valid: np.ndarray) -> list[str]:
    note = "invalid plans (NaN, or a value beyond 1e6) score 0 and stay in the mean; for ADE they stand still"
    return [] if valid.all() else [f"{(~valid).sum()} {note}"]


def save_measures(folder: Path, tokens: Sequence[str], measures: Mapping[str, np.ndarray]) -> None:
    """Each is [seeds, scenes]."""
    if measures:
        columns = [values.mean(axis=0).tolist() for values in measures.values()]
        write_csv(folder / "measures.csv", ("token", *measures), zip(tokens, *columns, strict=True))


def read_values(folder: Path) -> dict[str, dict[str, float]]:
    """By token, the scores and the measures of a result. Those that a scene lacks are left out."""
    values: dict[str, dict[str, float]] = {}
    for path in filter(Path.exists, (folder / "scores.csv", folder / "measures.csv")):
        with reading(path, "a result", "Evaluate again."), path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                cells = {name: float(cell) for name, cell in row.items() if cell and name not in ("token", "valid")}
                values.setdefault(row["token"], {}).update(cells)
    return values


def _known_means(values: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def known_mean(values: np.ndarray) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=np.float64)) if len(known) else None


def describe(means: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name} {mean:.4f}" for name, mean in means.items() if mean is not None)
