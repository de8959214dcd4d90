"""Chooses the scenes to score, and scores a file's plans on them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, some_of
from drivegen.evaluators.pdms.scenes import UNSCORABLE
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.plans import Plans
from drivegen.evaluators.results import Results


def scorable_tokens(scorer: PDMScorer, subset: bool, wanted: Sequence[str] = ()) -> list[str]:
    """The `wanted` scenes, or all. Those that cannot be scored are left out only if the user asks for a `subset`."""
    wanted = wanted or scorer.dataset.tokens
    tokens, can_score = np.array(wanted), scorer.can_score(wanted)
    if not can_score.any() or not (can_score.all() or subset):
        raise InputError(
            f"{scorer.dataset.folder}: {(~can_score).sum()} of {len(tokens)} scenes cannot be scored "
            f"({some_of(tokens[~can_score].tolist())}). {UNSCORABLE}"
            + (" Pass subset=true to score the rest." if can_score.any() else "")
        )
    return tokens[can_score].tolist()


def score_runs(
    scorer: PDMScorer, runs: Sequence[Plans], subset: bool, origin: Path, notes: Sequence[str] = ()
) -> Results:
    """Score each run of the file `origin` on the dataset's scenes, or with `subset` on those that every run covers."""
    dataset = scorer.dataset
    rows = [{token: row for row, token in enumerate(run.tokens)} for run in runs]
    planned = set(rows[0]).intersection(*rows[1:])
    # A few plans for a large dataset should not have to read all of it.
    wanted = [token for token in dataset.tokens if token in planned] if subset else dataset.tokens
    tokens = scorable_tokens(scorer, subset, wanted) if wanted else []
    if planned.isdisjoint(tokens):
        raise InputError(
            f"{origin}: has no plan for any scene of {dataset.folder}. Check that it is the right dataset."
        )
    if not subset and (missing := [token for token in tokens if token not in planned]):
        raise InputError(
            f"{origin}: plans are missing for {len(missing)} of {len(tokens)} scenes ({some_of(missing)}). "
            "Add them, or pass subset=true to score only the rest."
        )
    results = [
        scorer.score_run(run.poses[[row[token] for token in tokens]], tokens)
        for run, row in zip(runs, rows, strict=True)
    ]
    unused = len(set().union(*rows).difference(dataset.tokens))
    return Results(
        dataset,
        tokens,
        np.array([np.stack(result[: len(scorer.metric.columns)], axis=-1) for result in results]),
        np.array([result.valid for result in results]),
        [*notes, f"plans for {unused} tokens that the dataset lacks were not scored"] if unused else notes,
        metric=scorer.metric,
    )
