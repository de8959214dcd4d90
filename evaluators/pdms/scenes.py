"""A dataset as the kernel of one metric reads it."""

from typing import Any

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.datamodules.tables import Stack, Table, starts_type, table
from drivegen.evaluators.pdms.situation import ExtendedReferences, Extension, References, World
from drivegen.evaluators.versions import V2, Version

UNSCORABLE = "Scoring needs a map, a route, and 5 s of logged future with its boxes."


class Scenes:
    """The kernel checks no index, so a scene must pass `check` before it is scored in `world`."""

    def __init__(self, dataset: Dataset, metric: Version) -> None:
        if metric.name not in dataset.manifest.seals:
            raise InputError(
                f"{dataset.folder}: was prepared without the tables of {metric}. Run `drivegen prepare` again, "
                "with a new out=, or use another metric."
            )
        self._dataset, self._is_checked = dataset, np.zeros(len(dataset), bool)
        self._stack: Stack[Any] = dataset.stack(metric.name, ExtendedReferences if metric == V2 else References)
        # Both versions hand the kernel the same types, so it compiles once.
        extension = _part(self._stack, Extension) if metric == V2 else (Extension(), table(starts_type(Extension), 0))
        self.world = World(
            dataset.places,
            dataset.maps.tables,
            dataset.maps.starts,
            dataset.logs.tables.sightings,
            dataset.logs.starts,
            *_part(self._stack, References),
            *extension,
        )

    def is_scorable(self, numbers: np.ndarray) -> np.ndarray:
        logs, rows = self._dataset.places["log"][numbers], self._dataset.places["row"][numbers]
        self._stack.check(logs)
        return self._stack.tables.scenes["is_scorable"][self._stack.starts["scenes"][logs] + rows]

    def check(self, numbers: np.ndarray) -> None:
        if self._is_checked[numbers].all():
            return
        dataset = self._dataset
        if refused := [dataset.tokens[number] for number in numbers[~self.is_scorable(numbers)]]:
            raise InputError(
                f"{dataset.folder}: {len(refused)} scenes cannot be scored ({some_of(refused)}). {UNSCORABLE}"
            )
        dataset.logs.check(dataset.places["log"][numbers])
        dataset.maps.check(dataset.places["map"][numbers])
        self._is_checked[numbers] = True


def _part(stack: Stack[Any], kind: Any) -> tuple[Any, Table]:
    """The tables of `stack` that `kind` names, and their starts."""
    starts = table(starts_type(kind), len(stack.starts), **{name: stack.starts[name] for name in kind._fields})
    return kind(*(getattr(stack.tables, name) for name in kind._fields)), starts
