"""Which runs are seeds of one thing."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from drivegen.evaluators.comparison_names import Key, Settings, names_of
from drivegen.evaluators.comparison_runs import Run

# These say where and how fast a run went, at any depth of its config, and not what ran.
INCIDENTAL = {
    *("out", "device", "threads", "workers", "logger", "resume", "checkpoint_steps"),
    *("subset", "submission", "team", "plans_digest"),
}


class Group(NamedTuple):
    name: str
    runs: list[Run]


def group_seeds(runs: Sequence[Run], models: dict[str, dict[str, Any]]) -> tuple[list[Group], list[str]]:
    """Merge runs that record different seeds and otherwise equal settings. Also gives notes for the user.

    `models` are the configs that model= can name, after which groups are named.
    """
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        alike[json.dumps(sorted(_settings(_configs(run)[0]).items())) if _seeds(run) else str(run.path)].append(run)
    merged = []
    notes = [
        f"the seeds of {run.path} are checkpoints trained with different settings" for run in runs if _is_mixed(run)
    ]
    notes += [
        f"the checkpoints of {run.path} repeat a seed, so their deviation is not that of independent runs"
        for run in runs
        if len(set(_seeds(run))) < len(_seeds(run)) and _training_seed(_configs(run)[0]) is not None
    ]
    for members in alike.values():
        seeds = [seed for run in members for seed in _seeds(run)]
        if len(members) == 1 or len(set(seeds)) == len(seeds):
            merged.append(members)
        else:
            # Two checkpoints of one training, or a rerun after a change of code.
            merged += [[run] for run in members]
            notes.append(
                f"{', '.join(str(run.path) for run in members)} have equal settings but repeat a seed, "
                "so they are kept apart; results={name: [paths]} groups them by hand"
            )
    names = names_of(
        [{} if _is_mixed(first) else _settings(_configs(first)[0]) for first, *_ in merged],
        [first.path for first, *_ in merged],
        {name: dict(_flat(model)) for name, model in models.items()},
    )
    return [Group(*pair) for pair in zip(names, merged, strict=True)], notes


def _flat(config: dict[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in config.items():
        if name in INCIDENTAL:
            continue
        if isinstance(value, dict):
            yield from _flat(value, (*above, name))
        else:
            yield (*above, name), value


def _configs(run: Run) -> list[dict[str, Any]]:
    """One for each checkpoint that was evaluated."""
    trained = run.config.get("trained")
    return [run.config | {"trained": each} for each in trained] if trained and type(trained) is list else [run.config]


def _training_seed(config: dict[str, Any]) -> Any:
    """None for an official checkpoint, and where none was evaluated."""
    return trained.get("seed") if isinstance(trained := config.get("trained"), dict) else None


def _seeds(run: Run) -> list[str]:
    """Empty unless the run is known to hold seeds of one thing."""
    configs = _configs(run)
    seeds = [config.get("seed") if _training_seed(config) is None else _training_seed(config) for config in configs]
    return [] if None in seeds or _is_mixed(run) else [str(seed) for seed in seeds]


def _is_mixed(run: Run) -> bool:
    return any(_settings(config) != _settings(_configs(run)[0]) for config in _configs(run))


def _settings(config: dict[str, Any]) -> Settings:
    settings = {key: value for key, value in _flat(config) if key[-1] != "seed" and value is not None}
    # Without its training config, only its path says what a checkpoint is.
    if _training_seed(config) is not None:
        settings.pop(("checkpoint",), None)
    return settings
