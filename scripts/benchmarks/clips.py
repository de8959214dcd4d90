"""Times preparing the town's clips, loading them beside plain webdataset, and scoring with and without them."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.scripts.benchmarks.timing import COMMAND, command_seconds, median_seconds, report, seconds

FIELDS = "clip", "layout", "conditions"
BATCH_SIZE = 16
LOAD = f"import sys, {scene_loader.__module__} as m; [0 for _ in m.scene_loader(sys.argv[1], {FIELDS}, {BATCH_SIZE})]"


def peak_megabytes(*command: object) -> float:
    """Of the largest process among a command and the children that it waits for."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss / 1024


def decode_plainly(sample: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    """What a user of webdataset would write, less the padding and batching that ours does too."""
    arrays = [
        array for name in ("clip.npz", "ego.npz", "layout.npz") for array in np.load(io.BytesIO(sample[name])).values()
    ]
    return sample["video.jpg"], *map(torch.from_numpy, arrays)


def time_loading(data: Path, workers: int) -> None:
    import webdataset

    scenes, ours = len(Dataset(data)), scene_loader(data, FIELDS, BATCH_SIZE, workers, persistent=True)
    shards = webdataset.WebDataset([str(path) for path in sorted(data.glob("shards/*"))], shardshuffle=False)
    plain = shards.decode("torchrgb8", only=["video.jpg", "json"]).map(decode_plainly)
    peer = torch.utils.data.DataLoader(plain, batch_size=None, num_workers=workers, persistent_workers=workers > 0)
    times = [median_seconds(lambda loader=loader: sum(1 for _ in loader), 3) / scenes for loader in (ours, peer)]  # type: ignore[misc]
    report(f"load a clip, {workers} workers ({1 / times[0]:.0f} a second)", 1e3 * times[0], "ms", 1e3 * times[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=640)
    scenes = parser.parse_args().scenes
    with tempfile.TemporaryDirectory() as name:
        folder, town = Path(name), ("prepare", "source=town", "source.seed=99")
        command_seconds(*town, "source.scenes=2", f"out={folder / 'warm'}")
        for count in scenes // 5, scenes:
            peaks: list[float] = []
            command = *COMMAND, *town, f"source.scenes={count}", f"out={folder / str(count)}"
            took = seconds(lambda: peaks.append(peak_megabytes(*command)))  # noqa: B023
            report(f"prepare {count} town scenes, start to exit", count / took, "clips/s")
            report("  peak memory of a process", peaks[0], "MB")
            report("  the same, loading them", peak_megabytes(sys.executable, "-c", LOAD, folder / str(count)), "MB")
        data = folder / str(scenes)
        report("size", sum(Dataset(data).manifest.shards.values()) / scenes / 1024, "KB/scene")
        for workers in 0, 2:
            time_loading(data, workers)

        command_seconds(*town, f"source.scenes={scenes}", "clips=false", f"out={folder / 'bare'}")
        np.savez(folder / "plans.npz", tokens=Dataset(data).tokens, plans=np.zeros((scenes, 8, 3)))
        for name, dataset in ("with", data), ("without", folder / "bare"):
            runs = [
                command_seconds(
                    "score", f"data={dataset}", f"plans={folder / 'plans.npz'}", f"out={folder / name / str(run)}"
                )
                for run in range(5)
            ]
            report(f"drivegen score, {name} clips", float(np.median(runs)), "s")


if __name__ == "__main__":
    main()
