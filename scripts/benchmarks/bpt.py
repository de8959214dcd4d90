"""Times the Behavior Permutation Test on one core, beside SciPy's permutation test."""

import argparse
from functools import partial

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.stats import permutation_test

from drivegen.evaluators.bpt import behavior_permutation_test
from drivegen.scripts.benchmarks.timing import median_seconds, on_cores, report

PEER_SCENES = 20


def with_scipy(real: np.ndarray, generated: np.ndarray) -> None:
    """At its best: distances worked out once a scene, and a statistic that takes all permutations at once."""
    for first, second in zip(real, generated, strict=True):
        plans = np.concatenate([first, second]).reshape(len(first) + len(second), -1)
        rows = np.split(np.arange(len(plans)), [len(first)])
        permutation_test(
            rows, partial(_chamfer, cdist(plans, plans)), vectorized=True, n_resamples=1000, alternative="greater"
        )


def _chamfer(distances: np.ndarray, first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    across = distances[first[..., :, None], second[..., None, :]]
    return (across.min(-1).mean(axis) + across.min(-2).mean(axis)) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    with on_cores(1):
        for scenes, samples in (4000, 10), (20, 10), (500, 32):
            sets = np.random.default_rng(0).normal(size=(2, scenes, samples, 10, 2))
            ours = median_seconds(partial(behavior_permutation_test, *torch.tensor(sets, device=device))) / scenes
            peer = median_seconds(partial(with_scipy, *sets[:, :PEER_SCENES])) / PEER_SCENES
            report(
                f"BPT on {device}, {scenes} scenes, 2 x {samples} plans, 1,000 permutations",
                ours * 1e6,
                "us/scene",
                peer * 1e6,
            )


if __name__ == "__main__":
    main()
