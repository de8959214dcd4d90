"""`drivegen compare`: results side by side, and their differences."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import output_folder
from drivegen.evaluators.comparison import common_scenes, compare
from drivegen.evaluators.comparison_files import SUMMARY, save_comparison
from drivegen.evaluators.comparison_groups import Group, group_seeds
from drivegen.evaluators.comparison_runs import Run, find_runs, read_run
from drivegen.evaluators.comparison_tables import show
from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.help import CONF


def run(config: DictConfig) -> None:
    settings, out = settings_of(config), path_of(config.out)
    groups, notes = _groups(settings["results"])
    runs = [run for group in groups for run in group.runs]
    baseline, tokens = _baseline(groups, settings["baseline"]), common_scenes(runs, config.subset)
    with output_folder(out, SUMMARY) as folder:
        comparison = compare(groups, baseline, tokens, _drives(settings["data"], runs, tokens), notes)
        save_comparison(folder, comparison, settings)
    show(comparison, config.changes)
    print(f"Wrote {out}")


def _groups(results: Any) -> tuple[list[Group], list[str]]:
    if isinstance(results, dict) and results:
        named = {str(name): _runs(paths) for name, paths in results.items()}
        groups = [Group(name, runs) for name, (runs, _) in named.items()]
        return groups, [note for _, notes in named.values() for note in notes]
    runs, notes = _runs(results)
    groups, more_notes = group_seeds(runs, _models())
    return groups, notes + more_notes


def _models() -> dict[str, dict[str, Any]]:
    """Each choice of model=. Composing them all with Hydra would take longer than the comparison."""
    files = {path.name.removesuffix(".yaml"): path for path in (CONF / "model").iterdir() if path.is_file()}

    def composed(name: str) -> Any:
        own = OmegaConf.create(files[name].read_text())
        assert isinstance(own, DictConfig)
        return OmegaConf.merge(*(composed(base) for base in own.pop("defaults", []) if str(base) in files), own)

    return {name: OmegaConf.to_container(composed(name)) for name in sorted(files)}  # type: ignore[misc]


def _runs(given: Any) -> tuple[list[Run], list[str]]:
    """The runs under a path or a list of them. One that is reached twice is no second seed, so it counts once."""
    paths: dict[Path, Path] = {}
    notes = []
    for value in given if isinstance(given, list) and given else [given]:
        # Hydra has read 1.10 as a number, and its spelling is lost.
        if type(value) not in (str, int) or value == "":
            raise InputError(
                f"results holds {value!r}, which is no path. Write results=[A,B] or results={{name:[A,B]}}, "
                "with quotes around a path that looks like a number."
            )
        found, more_notes = find_runs(path_of(value))
        notes += more_notes
        for path in found:
            paths.setdefault(path.resolve(), path)
    return [read_run(path) for path in paths.values()], list(dict.fromkeys(notes))


def _baseline(groups: list[Group], choice: object) -> Group:
    if choice is None:
        return groups[0]
    place = path_of(choice).resolve()
    matches = [group for group in groups if group.name == str(choice)] or [
        group for group in groups if any(run.path.resolve().is_relative_to(place) for run in group.runs)
    ]
    if len(matches) != 1:
        names = ", ".join(repr(group.name) for group in groups)
        raise InputError(f"baseline is {choice!r}. Give one of {names}, or the path of one of its results.")
    return matches[0]


def _drives(data: object, runs: list[Run], tokens: list[str]) -> list[str] | None:
    if data != "auto":
        # Imported here, for it brings in Numba.
        from drivegen.datamodules.dataset import Dataset

        dataset = Dataset(path_of(data))
        return dataset.drives[dataset.numbers_of(tokens)].tolist()
    for run in runs:
        if (drives := run.drives()).keys() >= set(tokens):
            return [drives[token] for token in tokens]
    return None
