"""Which runs are seeds of one thing, and what to call it."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from drivegen.evaluators.comparison_runs import Run

type Key = tuple[str, ...]
type Settings = dict[Key, Any]

# These say where and how fast a run went, at any depth of its config, and not what ran.
INCIDENTAL = {"out", "device", "threads", "workers", "logger", "resume", "subset", "submission", "team"}
MAX_KEYS_IN_FULL = 2


class Group(NamedTuple):
    name: str
    runs: list[Run]


def group_seeds(runs: Sequence[Run]) -> tuple[list[Group], list[str]]:
    """Merge runs that record different seeds and otherwise equal settings. Also gives notes for the user."""
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        alike[json.dumps(sorted(_settings(run).items())) if _seeds(run) else str(run.path)].append(run)
    merged, notes = [], []
    for members in alike.values():
        if len({_seeds(run) for run in members}) == len(members):
            merged.append(members)
        else:
            # Two checkpoints of one training, or a rerun after a change of code.
            merged += [[run] for run in members]
            notes.append(
                f"{', '.join(str(run.path) for run in members)} have equal settings but repeat a seed, "
                "so they are kept apart; results={name: [paths]} groups them by hand"
            )
    return [Group(*pair) for pair in zip(_names([members[0] for members in merged]), merged, strict=True)], notes


def _flat(config: dict[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in config.items():
        if name in INCIDENTAL:
            continue
        if isinstance(value, dict):
            yield from _flat(value, (*above, name))
        else:
            yield (*above, name), value


def _seeds(run: Run) -> tuple[tuple[Key, str], ...]:
    return tuple((key, str(value)) for key, value in _flat(run.config) if key[-1] == "seed" and value is not None)


def _settings(run: Run) -> Settings:
    settings = {key: value for key, value in _flat(run.config) if key[-1] != "seed"}
    # Without its training config, only its path says what a checkpoint is.
    if any(isinstance(value, dict) and {"seed", "model"} <= value.keys() for value in run.config.values()):
        settings.pop(("checkpoint",), None)
    return {key: value for key, value in settings.items() if value is not None}


def _names(runs: list[Run]) -> list[str]:
    """What ran; then, among equals, the settings that differ; then, if need be, where the result is."""
    settings, places = [_settings(run) for run in runs], _short_paths([run.path for run in runs])
    choices = zip(map(_model_name, settings), _file_names(settings), places, strict=True)
    names = [model or file or place for model, file, place in choices]
    for equals in _repeats(names):
        for number, words in zip(equals, _differences([settings[number] for number in equals]), strict=True):
            names[number] = " ".join([names[number], *words])
    for equals in _repeats(names):
        for number in equals:
            # Only its whole path tells a folder `a` from a file `a.csv`.
            place = places[number] if places.count(places[number]) == 1 else runs[number].path
            names[number] += f" ({place})"
    return names


def _repeats(names: list[str]) -> list[list[int]]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return [[number for number, other in enumerate(names) if other == name] for name in repeated]


def _model_name(settings: Settings) -> str | None:
    for ending in ("model", "name"), ("model", "_target_"):
        for key, value in settings.items():
            if key[-2:] == ending:
                return str(value) if key[-1] == "name" else str(value).rpartition(".")[2]
    return None


def _file_names(settings: list[Settings]) -> list[str | None]:
    """The checkpoint or the file of plans that each run was given."""
    files = [each.get(("checkpoint",)) or each.get(("plans",)) for each in settings]
    names = iter(_short_paths([Path(str(file)) for file in files if file]))
    return [next(names) if file else None for file in files]


def _differences(settings: list[Settings]) -> list[list[str]]:
    """`key=value` for the keys that differ. Where many do, as in ablations, only where a run is unusual."""
    every_key = dict.fromkeys(key for each in settings for key in each)
    values = {key: [_text(each.get(key)) for each in settings] for key in every_key}
    values = {key: texts for key, texts in values.items() if len(set(texts)) > 1}
    last_names = Counter(key[-1] for key in values)
    words: list[list[str]] = [[] for _ in settings]
    for key, texts in values.items():
        if key[-1] in ("checkpoint", "plans") or key[-1].endswith("data"):
            texts = _short_paths([Path(text) for text in texts])
        usual = Counter(texts).most_common(1)[0][0] if len(values) > MAX_KEYS_IN_FULL else None
        for each, text in zip(words, texts, strict=True):
            if text != usual:
                each.append(f"{key[-1] if last_names[key[-1]] == 1 else '.'.join(key)}={text}")
    return words


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _short_paths(paths: list[Path]) -> list[str]:
    """Each path without the folders that all share. A sweep's job keeps its parent, for a number is no name."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    folders = [path.parent.parent if path.name.isdigit() else path.parent for path in whole]
    shared = os.path.commonpath(folders or [Path()])
    return [re.sub(r"\.(csv|npz|pkl|ckpt)$", "", str(path.relative_to(shared))) for path in whole]
