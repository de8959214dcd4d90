"""Times evaluating and training the full-size TransFuser, beside NAVSIM's devkit if it is given."""

import argparse
import json
import runpy
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.cpu.memory import keep_freed_memory
from drivegen.models.planners.transfuser.planner import TransFuser
from drivegen.scripts.benchmarks.timing import (
    command_seconds,
    median_seconds,
    on_cores,
    parser_with_peer,
    report,
    run_devkit,
)

FEW_SCENES, TRAINING_BATCH = 8, 4
CHECKPOINT = "transfuser.ckpt"


def set_up(options: argparse.Namespace, folder: Path) -> None:
    """A checkpoint in the official layout, and two datasets: of a few scenes, and of `--scenes`."""
    layout = json.loads((options.data / "expected/checkpoint_layouts.json").read_text())["transfuser"]
    seeded_state_dict = runpy.run_path(options.data.parent / "seeded_weights.py")["seeded_state_dict"]
    torch.save({"state_dict": seeded_state_dict(layout)}, folder / CHECKPOINT)
    tokens = sorted(np.load(options.data / "expected/pdms_v1.npz")["tokens"].tolist())
    for name, count in ("few", FEW_SCENES), ("many", options.scenes):
        (folder / "filter.yaml").write_text(json.dumps({"frame_interval": 1, "tokens": tokens[:count]}))
        source = f"source.root={options.data / 'openscene'}", f"source.filter={folder / 'filter.yaml'}"
        command_seconds("prepare", *source, "clip.frames=1", f"out={folder / name}")
    shutil.copytree(options.data / "openscene/maps", folder / "maps", copy_function=shutil.copyfile).chmod(0o755)


def run_peer(options: argparse.Namespace, folder: Path, task: str, count: int, threads: int, job: int = 0) -> dict:
    arguments = task, options.data / "openscene", folder / CHECKPOINT, count, threads, folder / f"peer{job}.npz"
    run_devkit(options, "transfuser_peer.py", folder / "maps", *arguments)
    return dict(np.load(arguments[-1]))


def evaluate(options: argparse.Namespace, folder: Path, data: str) -> float:
    shutil.rmtree(folder / "result", ignore_errors=True)
    settings = f"data={folder / data}", f"checkpoint={folder / CHECKPOINT}"
    return command_seconds("evaluate", *settings, f"out={folder / 'result'}")


def time_evaluation(options: argparse.Namespace, folder: Path, cores: int) -> None:
    few, many = evaluate(options, folder, "few"), evaluate(options, folder, "many")
    ours, peer, planning = np.load(folder / "result/plans.npz"), None, None
    scenes = len(ours["tokens"])
    if options.devkit_python:
        # A process a core, as its own script runs. Medians, so that warming up is not held against it.
        with ThreadPoolExecutor(cores) as pool:
            jobs = [
                pool.submit(run_peer, options, folder, "evaluate", options.peer_scenes, 1, job) for job in range(cores)
            ]
        runs = [job.result() for job in jobs]
        peer, planning = (
            float(np.median([run[name] for run in runs])) / cores * 1e3 for name in ("seconds", "planning_seconds")
        )
        plan_of = dict(zip(ours["tokens"], ours["plans"], strict=True))
        gap = np.abs([plan_of[token] for token in runs[0]["tokens"]] - runs[0]["plans"]).max()
        report("largest difference from the devkit's plans", gap, "m or rad")
    each = (many - few) / (scenes - FEW_SCENES) * 1e3
    report(f"drivegen evaluate, each further scene, {cores} core(s)", each, "ms", peer)
    report("  the same, beside only the peer's features and forward pass", each, "ms", planning)
    report(f"  the whole command, {scenes} scenes", many, "s")


def time_training(options: argparse.Namespace, folder: Path, cores: int) -> None:
    torch.set_num_threads(cores)
    keep_freed_memory()
    model = read_checkpoint(folder / CHECKPOINT).load_into(TransFuser()).train()
    batch = next(iter(scene_loader(folder / "few", ("view", "lidar", "targets"), TRAINING_BATCH)))
    optimizer = torch.optim.Adam(model.parameters(), model.learning_rate, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.stack(list(model.losses(batch).values())).sum().backward()
        optimizer.step()

    ours, peer = median_seconds(step, repeats=2), None
    if options.devkit_python:
        peer = float(np.median(run_peer(options, folder, "train", TRAINING_BATCH, cores)["seconds"]))
    report(f"a training step of {TRAINING_BATCH} scenes in float32, {cores} core(s)", ours, "s", peer)


def main() -> None:
    parser = parser_with_peer(__doc__)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--scenes", type=int, default=72, help="how many we evaluate")
    parser.add_argument("--peer-scenes", type=int, default=6, help="how many of those the devkit does")
    options = parser.parse_args()
    if options.scenes <= max(FEW_SCENES, options.peer_scenes):
        parser.error(f"--scenes must be more than {FEW_SCENES}, and than --peer-scenes")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        set_up(options, folder)
        # This run compiles the kernels, if need be.
        evaluate(options, folder, "few")
        for cores in options.cores:
            with on_cores(cores):
                time_evaluation(options, folder, cores)
        # Torch's threads, once started, would not keep to another choice of cores.
        with on_cores(max(options.cores)):
            time_training(options, folder, max(options.cores))


if __name__ == "__main__":
    main()
