"""Times EPDMS, beside NAVSIM v2.2's devkit if it is given, and `drivegen label` on the published vocabulary."""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.scripts.benchmarks.pdms import time_devkit
from drivegen.scripts.benchmarks.timing import command_seconds, median_seconds, on_cores, parser_with_peer, report

PEER_SCENE_STEP = 17
NAVTRAIN_SCENES = 103_000


def time_scorer(options: argparse.Namespace, data: Path, folder: Path) -> None:
    recorded = np.load(options.data / "expected/pdms_v1.npz")
    tokens, plans = recorded["tokens"][::PEER_SCENE_STEP], recorded["plans"][::PEER_SCENE_STEP]
    peer = time_devkit(options, tokens, plans, folder, "epdms_peer.py")
    scorer = PDMScorer(data, threads=1, metric="epdms")
    for name, score, batch, peer_us in [
        ("EPDMS, the peer's scenes x 64 plans, one core", scorer.__call__, plans, peer.get("batched_us")),
        ("EPDMS, the same as 64 runs, with two-frame comfort", scorer.score_run, plans, peer.get("batched_us")),
        ("EPDMS, the peer's scenes x 1 plan, one core", scorer.__call__, plans[:, :1], peer.get("single_us")),
    ]:
        elapsed = median_seconds(partial(score, batch, tokens), repeats=15)
        report(name, elapsed / np.prod(batch.shape[:2]) * 1e6, "us/plan", peer_us)


def time_labels(options: argparse.Namespace, data: Path, folder: Path) -> None:
    scenes, vocabulary = len(PDMScorer(data).dataset), options.data / "vocabulary/gtrs_8192.npy"
    np.save(folder / "one_plan.npy", np.load(vocabulary)[:1])

    def label(plans: Path, metric: str) -> float:
        shutil.rmtree(folder / "labels", ignore_errors=True)
        settings = f"vocabulary={plans}", f"metric={metric}", f"out={folder / 'labels'}"
        return command_seconds("label", f"data={data}", *settings)

    with on_cores(2):
        for metric in "pdms", "epdms":
            start_up, whole = label(folder / "one_plan.npy", metric), label(vocabulary, metric)
            report(f"drivegen label metric={metric}, 8,192 plans x {scenes} scenes, two cores", whole, "s")
            projected = start_up + (whole - start_up) / scenes * NAVTRAIN_SCENES
            report(f"  projected to navtrain's {NAVTRAIN_SCENES:,} scenes", projected / 60, "min")


def main() -> None:
    options = parser_with_peer(__doc__, "v2.2").parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # This run also compiles the kernels, if need be.
        command_seconds("prepare", f"source.root={options.data / 'openscene'}", "clips=false", f"out={folder / 'data'}")
        time_scorer(options, folder / "data", folder)
        time_labels(options, folder / "data", folder)


if __name__ == "__main__":
    main()
