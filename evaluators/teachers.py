"""Where a planner that learns from the score gets its labels. Each gives [scenes, plans] a column, NaN if unknown."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, some_of
from drivegen.evaluators.labels import Labels
from drivegen.evaluators.metrics import PDMS
from drivegen.evaluators.pdms.scorer import PDMScorer, device_for
from drivegen.evaluators.versions import version_named


class LiveTeacher:
    """Scores the vocabulary in the training step. A token of several datasets is scored in the first that can."""

    def __init__(self, datasets: Sequence[Dataset], metric: str, threads: int | None = None) -> None:
        self._metric, self._homes = PDMS(threads, metric), dict[str, Dataset]()
        for dataset in reversed(datasets):
            tokens = np.array(dataset.tokens)
            self._homes |= dict.fromkeys(tokens[self._metric.scorer_for(dataset).can_score(tokens)].tolist(), dataset)

    def __call__(self, vocabulary: Tensor, tokens: Sequence[str]) -> dict[str, Tensor]:
        columns = _unknown(self._metric.version.columns, vocabulary, tokens)
        homes = [self._homes.get(token) for token in tokens]
        for dataset in {home for home in homes if home is not None}:
            rows = [row for row, home in enumerate(homes) if home is dataset]
            scorer = self._metric.scorer_for(dataset, device_for(vocabulary))
            result = scorer.score_vocabulary(vocabulary, [tokens[row] for row in rows])
            for name, values in columns.items():
                values[rows] = getattr(result, name).float()
        return columns


class StoredTeacher:
    """Reads the folders of `drivegen label`, which must hold one vocabulary, and every scene that can be scored."""

    def __init__(self, labels: Sequence[Labels], datasets: Sequence[Dataset], metric: str) -> None:
        self._labels, self.metric, self.vocabulary = labels, version_named(metric), labels[0].vocabulary
        for each in labels:
            if each.metric != self.metric:
                raise InputError(f"{each.folder}: holds {each.metric}. Give model.teacher={each.metric.name}.")
            if not np.array_equal(each.vocabulary, self.vocabulary):
                raise InputError(
                    f"{each.folder}: labels another vocabulary than {labels[0].folder}. "
                    f"Label it with vocabulary={labels[0].folder / 'vocabulary.npy'}."
                )
            for dataset in datasets:
                each.check_dataset(dataset)
        for dataset in datasets:
            unlabelled = np.array([token for token in dataset.tokens if self._home(token) is None], str)
            if missing := unlabelled[PDMScorer(dataset).can_score(unlabelled)].tolist():
                raise InputError(
                    f"{dataset.folder}: {len(missing)} of its scenes ({some_of(missing)}) are not in "
                    f"{labels[0].folder}. Run `drivegen label` on it, and add that folder to model.labels."
                )

    def __call__(self, vocabulary: Tensor, tokens: Sequence[str]) -> dict[str, Tensor]:
        columns, homes = _unknown(self.metric.columns, vocabulary, tokens), [self._home(each) for each in tokens]
        for labels in {home for home in homes if home is not None}:
            rows = [row for row, home in enumerate(homes) if home is labels]
            for name, values in labels([tokens[row] for row in rows]).items():
                columns[name][rows] = torch.from_numpy(values).to(vocabulary.device)
        return columns

    def _home(self, token: str) -> Labels | None:
        return next((each for each in self._labels if token in each), None)


def _unknown(names: Sequence[str], vocabulary: Tensor, tokens: Sequence[str]) -> dict[str, Tensor]:
    values = torch.full((len(names), len(tokens), len(vocabulary)), torch.nan, device=vocabulary.device)
    return dict(zip(names, values, strict=True))
