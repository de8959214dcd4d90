"""Times preparing and scoring, beside NAVSIM's devkit if it is given."""

import argparse
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from drivegen.datamodules.pickles import load_pickle
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.scripts.benchmarks.timing import (
    command_seconds,
    median_seconds,
    on_cores,
    parser_with_peer,
    report,
    run_devkit,
)

COPIES = 37  # of 332 scenes: a little over navtest's 12,146
PEER_SCENE_STEP = 5
PEER_FIGURES = {
    "batched_us": ("batched_s", 1e6),
    "single_us": ("single_s", 1e6),
    "cache_ms": ("cache_s", 1e3),
    "cache_kb": ("cache_bytes", 1e-3),
}


def time_devkit(
    options: argparse.Namespace, tokens: np.ndarray, plans: np.ndarray, folder: Path, script: str = "devkit_peer.py"
) -> dict[str, float]:
    if options.devkit_python is None:
        return {}
    maps = shutil.copytree(options.data / "openscene/maps", folder / "maps", copy_function=shutil.copyfile)
    maps.chmod(0o755)
    np.savez(folder / "peer_plans.npz", tokens=tokens, plans=plans)
    with on_cores(1):
        run_devkit(options, script, maps, options.data / "openscene", folder / "peer_plans.npz", folder / "peer.npz")
    timings = np.load(folder / "peer.npz")
    # Medians, so that loading maps and warming up are not held against it.
    return {name: np.median(timings[key]) * scale for name, (key, scale) in PEER_FIGURES.items() if key in timings}


def copy_logs(root: Path, copy: Path, copies: int = COPIES) -> None:
    """The same logs many times over, under new tokens and names."""
    logs = copy / "navsim_logs/test"
    logs.mkdir(parents=True)
    (copy / "maps").symlink_to((root / "maps").absolute())
    for path in (root / "navsim_logs/test").iterdir():
        frames = load_pickle(path)
        for number in range(copies):
            renamed = [frame | {"token": f"{frame['token']}-{number}"} for frame in frames]
            (logs / f"{number}.{path.name}").write_bytes(pickle.dumps(renamed))


def kilobytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.*")) / 1e3


def time_preparing(root: Path, folder: Path, peer: dict[str, float]) -> None:
    def prepare(logs: Path, out: str) -> float:
        return command_seconds("prepare", f"source.root={logs}", "clips=false", f"out={folder / out}")

    copy_logs(root, folder / "copies")
    with on_cores(1):
        small, large = prepare(root, "small"), prepare(folder / "copies", "large")
    scenes, more = (len(PDMScorer(folder / name).dataset) for name in ("small", "large"))
    report(f"prepare, {scenes} scenes, one core", small, "s")
    report("prepare, each further scene, one core", (large - small) / (more - scenes) * 1e3, "ms", peer.get("cache_ms"))
    with on_cores(2):
        report(f"prepare, {more} scenes, two cores", prepare(folder / "copies", "large_again"), "s")
    report(
        f"size a scene, {scenes} scenes with their maps",
        kilobytes(folder / "small") / scenes,
        "KB",
        peer.get("cache_kb"),
    )
    report(f"size a scene, {more} scenes", kilobytes(folder / "large") / more, "KB", peer.get("cache_kb"))


def time_scorer(
    data: Path, tokens: np.ndarray, plans: np.ndarray, vocabulary: np.ndarray, peer: dict[str, float]
) -> None:
    def microseconds(batch: np.ndarray, scenes: np.ndarray, threads: int = 1, repeats: int = 15) -> float:
        score = partial(PDMScorer(data, threads=threads), batch, scenes.tolist())
        return median_seconds(score, repeats) / np.prod(batch.shape[:-2]) * 1e6

    sample = slice(None, None, PEER_SCENE_STEP)
    report(
        "PDMScorer, the peer's scenes x 64 plans, one core",
        microseconds(plans[sample], tokens[sample]),
        "us/plan",
        peer.get("batched_us"),
    )
    # In turns, so that a machine whose speed drifts treats both alike.
    turns = np.array([[microseconds(plans, tokens, threads, repeats=1) for threads in (1, 2)] for _ in range(31)])
    (one, two), gain = np.median(turns, axis=0), np.median(turns[:, 0] / turns[:, 1])
    report("PDMScorer, 332 scenes x 64 plans, one core", one, "us/plan", peer.get("batched_us"))
    report(f"PDMScorer, the same on two cores ({gain:.2f}x one)", two, "us/plan")
    shared = np.broadcast_to(vocabulary, (len(tokens[::40]), *vocabulary.shape))
    report(
        "PDMScorer, 9 scenes x 8,192 plans at 10 Hz, one core",
        microseconds(shared, tokens[::40], repeats=3),
        "us/plan",
        peer.get("batched_us"),
    )
    report(
        "PDMScorer, 64 scenes x 1 plan, one core",
        microseconds(plans[:320:5, 0], tokens[:320:5]),
        "us/plan",
        peer.get("single_us"),
    )
    report("PDMScorer, 1 scene x 1 plan", microseconds(plans[:1, 0], tokens[:1]), "us/plan", peer.get("single_us"))


def time_commands(folder: Path, plan_of: dict[str, np.ndarray]) -> None:
    tokens = PDMScorer(folder / "large").dataset.tokens
    np.savez(folder / "plans.npz", tokens=tokens, plans=[plan_of[token.partition("-")[0]] for token in tokens])
    data = f"data={folder / 'large'}"
    with on_cores(2):
        runs = [
            command_seconds("score", data, f"plans={folder / 'plans.npz'}", f"out={folder / str(run)}")
            for run in range(5)
        ]
        report(f"drivegen score, {len(tokens)} scenes, two cores", float(np.median(runs)), "s")
        for model in "constant_velocity", "pdm_closed":
            elapsed = command_seconds("evaluate", data, f"model={model}", f"out={folder / model}")
            report(f"drivegen evaluate model={model}, {len(tokens)} scenes", elapsed, "s")
        report("drivegen --help", median_seconds(lambda: command_seconds("--help")), "s")


def main() -> None:
    options = parser_with_peer(__doc__).parse_args()
    recorded, vocabulary = (
        np.load(options.data / "expected/pdms_v1.npz"),
        np.load(options.data / "vocabulary/gtrs_8192.npy"),
    )
    tokens, plans = recorded["tokens"], recorded["plans"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # This run also compiles the kernels, if need be.
        command_seconds(
            "prepare", f"source.root={options.data / 'openscene'}", "clips=false", f"out={folder / 'first'}"
        )
        peer = time_devkit(options, tokens[::PEER_SCENE_STEP], plans[::PEER_SCENE_STEP], folder)
        time_scorer(folder / "first", tokens, plans, vocabulary, peer)
        time_preparing(options.data / "openscene", folder, peer)
        time_commands(folder, dict(zip(tokens.tolist(), plans[:, 0], strict=True)))


if __name__ == "__main__":
    main()
