"""Times the scorer on a GPU, beside one core of the same machine, and counts the scores that differ."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from drivegen.evaluators.labels import write_labels
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.scripts.benchmarks.timing import command_seconds, median_seconds, report

NAVTRAIN_SCENES = 103_000


def compare(gpu: PDMScorer, vocabulary: np.ndarray) -> None:
    tokens, cpu = gpu.dataset.tokens, PDMScorer(gpu.dataset, metric=gpu.metric.name)
    first, second = (np.stack(each.score_vocabulary(vocabulary, tokens)) for each in (gpu, cpu))
    gaps = np.abs(np.nan_to_num(first, nan=-1) - np.nan_to_num(second, nan=-1)).max(axis=0)
    print(
        f"{gpu.metric}: {(gaps > 1e-9).sum()} of {gaps.size} plans differ from the CPU's, by at most {gaps.max():.2g}"
    )


def time_scorer(gpu: PDMScorer, vocabulary: np.ndarray) -> None:
    every, core = gpu.dataset.tokens, PDMScorer(gpu.dataset, threads=1, metric=gpu.metric.name)

    def score(scorer: PDMScorer, plans: Any, tokens: list[str]) -> float:
        return float(scorer(plans, tokens).score.sum())

    for tokens, count in (every, len(vocabulary)), (every[:64], 256), (every[:64], 1):
        # Each scene has plans of its own, in no order, as a model would give.
        plans = vocabulary[:, 4::5][np.random.default_rng(0).integers(len(vocabulary), size=(len(tokens), count))]
        few = plans[:, :256]
        peer = median_seconds(partial(score, core, few, tokens), 3) / few[..., 0, 0].size
        for kind, given in ("tensors", torch.tensor(plans, device=gpu.device)), ("arrays", plans):
            each = median_seconds(partial(score, gpu, given, tokens)) / plans[..., 0, 0].size
            name = f"{gpu.metric.name}, {len(tokens)} x {count} plans as {kind} ({1e-6 / each:.3g} M a second)"
            report(name, each * 1e6, "us/plan", peer * 1e6)


def time_labels(gpu: PDMScorer, vocabulary: np.ndarray) -> None:
    def label() -> None:
        with tempfile.TemporaryDirectory() as out:
            write_labels(gpu, vocabulary, gpu.dataset.tokens, Path(out))

    each = median_seconds(label, 3) / len(gpu.dataset)
    report(f"{gpu.metric.name}, labels of {len(vocabulary)} plans, written to disk", each * 1e3, "ms/scene")
    report(f"  projected to {NAVTRAIN_SCENES} scenes", each * NAVTRAIN_SCENES, "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared dataset")
    parser.add_argument("vocabulary", type=Path, help="an .npy of plans at 10 Hz")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    vocabulary = np.load(options.vocabulary)
    for metric in "pdms", "epdms":
        for step in compare, time_scorer, time_labels:
            step(PDMScorer(options.data, options.device, metric=metric), vocabulary)
    with tempfile.TemporaryDirectory() as out:
        settings = f"data={options.data}", f"vocabulary={options.vocabulary}", f"device={options.device}", f"out={out}"
        report("drivegen label, start to exit", command_seconds("label", *settings), "s")


if __name__ == "__main__":
    main()
