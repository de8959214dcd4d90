"""Short names that tell results apart."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

type Key = tuple[str, ...]
type Settings = dict[Key, Any]

MAX_KEYS_IN_FULL, MAX_WORDS = 2, 6
PATH_KEYS = {"checkpoint", "plans", "data", "val_data"}


def names_of(settings: list[Settings], paths: list[Path], models: dict[str, Settings]) -> list[str]:
    """What ran; then, among equals, the settings that differ; then, if need be, where the result is."""
    places = _short_paths(paths)
    choices = zip([_model_name(each, models) for each in settings], _file_names(settings), places, strict=True)
    names = [model or file or place for model, file, place in choices]
    for equals in _repeats(names):
        for number, words in zip(equals, _differences([settings[number] for number in equals]), strict=True):
            names[number] = " ".join([names[number], *(words if len(words) <= MAX_WORDS else [f"({places[number]})"])])
    for equals in _repeats(names):
        for number in equals:
            # Only its whole path tells a folder `a` from a file `a.csv`.
            place = places[number] if places.count(places[number]) == 1 else paths[number]
            names[number] += f" ({place})"
    return names


def _repeats(names: list[str]) -> list[list[int]]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return [[number for number, other in enumerate(names) if other == name] for name in repeated]


def _model_name(settings: Settings, models: dict[str, Settings]) -> str | None:
    """A config keeps no trace of model=ltf, and LTF's class is TransFuser's: take the nearest model of that class."""
    homes = [key[:-1] for key in settings if key[-2:] in (("model", "name"), ("model", "_target_"))]
    if not homes:
        return None
    home = min(homes, key=len)
    model = {key[len(home) :]: value for key, value in settings.items() if key[: len(home)] == home}
    if ("name",) in model:
        return str(model["name",])
    distances = {
        name: sum(known.get(key) != model.get(key) for key in known | model)
        for name, known in models.items()
        if known.get(("_target_",)) == model["_target_",]
    }
    return min(distances, key=distances.__getitem__, default=str(model["_target_",]).rpartition(".")[2])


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
        if key[-1] in PATH_KEYS and all(isinstance(each.get(key), str) for each in settings):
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
