"""Groups of runs on the same scenes: their means over seeds, and their paired differences from a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drivegen.datamodules.errors import InputError, some_of
from drivegen.evaluators.comparison_groups import Group
from drivegen.evaluators.comparison_runs import Run
from drivegen.evaluators.statistics import intervals_where_known
from drivegen.evaluators.versions import Version

UNCHANGED = 1e-6  # devices and tools differ by less than this


class ColumnEstimates(NamedTuple):
    mean: np.ndarray  # [columns]
    interval: np.ndarray  # [2, columns]; NaN for one drive


class Change(NamedTuple):
    """A scene's score in the baseline and in a group, each averaged over seeds."""

    token: str
    drive: str | None
    before: float
    after: float
    subscore: str  # the one that moved most


@dataclass(frozen=True)
class Row:
    group: Group
    seeds: np.ndarray  # [seeds, columns]: each seed's means
    level: ColumnEstimates
    difference: ColumnEstimates | None  # None for the baseline
    changes: list[Change]  # the largest first

    @property
    def deviation(self) -> np.ndarray:
        """The sample standard deviation over seeds; NaN for one."""
        return self.seeds.std(axis=0, ddof=1) if len(self.seeds) > 1 else np.full(self.seeds.shape[1], np.nan)

    @property
    def better(self) -> int:
        return sum(change.after > change.before for change in self.changes)

    @property
    def worse(self) -> int:
        return len(self.changes) - self.better


@dataclass(frozen=True)
class Comparison:
    metric: Version
    scenes: int
    drives: int | None  # None where they are unknown, and intervals are over scenes
    baseline: str
    rows: list[Row]
    notes: list[str]


def common_scenes(runs: Sequence[Run], subset: bool) -> list[str]:
    """The tokens on which the runs can be compared. Runs that cannot be are refused."""
    first, tokens = runs[0], set(runs[0].tokens)
    for run in runs[1:]:
        if run.metric != first.metric:
            raise InputError(
                f"{run.path}: holds {run.metric}, and {first.path} holds {first.metric}. Score both with one metric."
            )
    shared = tokens.intersection(*(run.tokens for run in runs))
    for run in runs[1:]:
        if (odd := tokens.symmetric_difference(run.tokens)) and not (subset and shared):
            remedy = f"pass subset=true to compare the {len(shared)}" if shared else "leave one out: there are none"
            raise InputError(
                f"{run.path}: its {len(run.tokens)} scenes are not the {len(tokens)} of {first.path}; {len(odd)} are "
                f"in only one ({some_of(sorted(odd))}). Score the same scenes, or {remedy} that all results share."
            )
    return sorted(shared)


def compare(
    groups: Sequence[Group], baseline: Group, tokens: list[str], drives: list[str] | None, notes: Sequence[str] = ()
) -> Comparison:
    """Compare on `tokens`, which every run has. `drives` gives each one's drive."""
    metric = baseline.runs[0].metric
    scores = [
        np.concatenate([run.scores[:, np.searchsorted(run.tokens, tokens)] for run in group.runs]) for group in groups
    ]
    # A value that one run lacks is left out of all, so that every mean is over the same scenes.
    known = ~np.isnan(np.concatenate(scores)).any(axis=0)
    levels = np.array([seeds.mean(axis=0) for seeds in scores])
    base = levels[[group is baseline for group in groups].index(True)]
    estimates = _estimates(np.concatenate([levels, levels - base]), known, np.array(drives or tokens))
    rows = [
        Row(
            group,
            _known_mean(seeds, known),
            estimates[number],
            None if group is baseline else estimates[len(groups) + number],
            _changes(base, levels[number], tokens, drives, metric),
        )
        for number, (group, seeds) in enumerate(zip(groups, scores, strict=True))
    ]
    notes = [*notes, *_caveats(groups, tokens, drives, known), *_notes_of_runs(groups)]
    return Comparison(metric, len(tokens), len(set(drives)) if drives else None, baseline.name, rows, notes)


def _known_mean(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=1) / known.sum(axis=0)


def _estimates(values: np.ndarray, known: np.ndarray, drives: np.ndarray) -> list[ColumnEstimates]:
    """One for each of `values` [series, scenes, columns]. Columns known on the same scenes share their resamples."""
    side_by_side = np.hstack(list(np.where(known, values, np.nan)))
    intervals = intervals_where_known(side_by_side, drives).reshape(2, len(values), -1).swapaxes(0, 1)
    return [ColumnEstimates(*pair) for pair in zip(_known_mean(values, known), intervals, strict=True)]


def _changes(
    before: np.ndarray, after: np.ndarray, tokens: list[str], drives: list[str] | None, metric: Version
) -> list[Change]:
    moved = np.nan_to_num(np.abs(after - before))
    return [
        Change(
            tokens[scene],
            drives[scene] if drives else None,
            float(before[scene, -1]),
            float(after[scene, -1]),
            metric.columns[moved[scene, :-1].argmax()],
        )
        for scene in np.argsort(-moved[:, -1], kind="stable")
        if moved[scene, -1] > UNCHANGED
    ]


def _caveats(groups: Sequence[Group], tokens: list[str], drives: list[str] | None, known: np.ndarray) -> list[str]:
    runs, notes = [run for group in groups for run in group.runs], []
    if (most := len(set().union(*(run.tokens for run in runs)))) > len(tokens):
        notes.append(f"a subset: only the {len(tokens)} scenes that all results share are compared, of {most} in all")
    if drives is None:
        notes.append(
            "intervals are over scenes, because the drives are unknown. Scenes of one drive are alike, "
            "so these intervals are too narrow; give data= for intervals over drives"
        )
    elif len(set(drives)) < 2:
        notes.append("all scenes are of one drive, and an interval needs two")
    return notes + [
        f"{name} is averaged over the {count} scenes where every result has it"
        for name, count in zip(runs[0].metric.columns, known.sum(axis=0), strict=True)
        if count < len(tokens)
    ]


def _notes_of_runs(groups: Sequence[Group]) -> list[str]:
    """Each once, after the names of the groups, or of the single seeds, that it is about."""
    about: dict[str, list[str]] = defaultdict(list)
    for group in groups:
        for note in dict.fromkeys(note for run in group.runs for note in run.notes):
            paths = [str(run.path) for run in group.runs if note in run.notes]
            about[note] += [group.name] if len(paths) == len(group.runs) else paths
    return [f"{', '.join(names)}: {note}" for note, names in about.items()]
