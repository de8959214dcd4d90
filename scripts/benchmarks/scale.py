"""Times and weighs each step on a tenth of navtrain's size and on more than all of it, with maps of a city's size."""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyogrio
import shapely

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.images import jpeg_bytes, read_image
from drivegen.scripts.benchmarks.pdms import copy_logs
from drivegen.scripts.benchmarks.timing import COMMAND, report

# Of the 332 test scenes.
COPIES = 37, 362
CITY_LANES, FID_STEP = 6000, 10**7
# Small pictures, which keep the run within minutes and the disk within gigabytes.
CLIPS = "clip.frames=1", "clip.width=16", "clip.height=16", "view=null", "lidar=null"
STREAM = """import sys
from drivegen.datamodules.datamodule import DriveDataModule
for batch in DriveDataModule(sys.argv[1], ["clip", "layout"], val_share=0).train_dataloader(): pass"""


def grow_map(source: Path, target: Path) -> None:
    """Lays copies of the map side by side. The first keeps its place and its ids."""
    lanes = [pyogrio.read_info(source, layer=name) for name in ("lanes_polygons", "lane_connectors")]
    count, bounds = math.ceil(CITY_LANES / sum(each["features"] for each in lanes)), lanes[0]["total_bounds"]
    shifts = np.transpose(np.divmod(np.arange(count), math.isqrt(count))) * np.subtract(bounds[2:], bounds[:2]) * 1.1
    target.parent.mkdir(parents=True)
    for layer, kind in pyogrio.list_layers(source):
        about, fids, geometry, values = pyogrio.raw.read(source, layer=layer, return_fids=True)
        names, values = ["fid", *about["fields"]], [fids, *values]
        if kind:
            shapes = shapely.from_wkb(geometry)
            geometry = shapely.to_wkb(np.concatenate([shapely.transform(shapes, shift.__add__) for shift in shifts]))
            values = [
                np.concatenate([each + FID_STEP * copy if name.endswith("fid") else each for copy in range(count)])
                for name, each in zip(names, values, strict=True)
            ]
        pyogrio.raw.write(target, geometry, values, names, layer=layer, geometry_type=kind, crs=about["crs"])


def copy_small_pictures(source: Path, target: Path) -> None:
    for path in source.rglob("*.jpg"):
        (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(jpeg_bytes(read_image(path)[0][::40, ::40], 90))


def measured(*command: object) -> tuple[float, float, float]:
    """Seconds, and the peak gigabytes of all its processes: their own, and with the files that they have mapped."""
    started, peaks = time.perf_counter(), np.zeros(2)
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            held = [each.memory_info() for each in (process, *process.children(recursive=True))]
            peaks = np.maximum(peaks, np.sum([(each.rss - each.shared, each.rss) for each in held], axis=0) / 1e9)
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, peaks[0], peaks[1]


def time_steps(folder: Path, root: Path, maps: Path, copies: int) -> dict[str, tuple[float, float, float]]:
    logs, data = folder / "logs", folder / "data"
    copy_logs(root, logs, copies)
    copy_small_pictures(root / "sensor_blobs", logs / "sensor_blobs")
    steps = {
        "prepare": measured(*COMMAND, "prepare", f"source.root={logs}", f"source.maps={maps}", *CLIPS, f"out={data}")
    }
    tokens = Dataset(data).tokens
    plan = np.outer(np.arange(1, 9), [3.0, 0, 0])
    for name, some in ("score", tokens), ("score 100 scenes", tokens[:: len(tokens) // 100][:100]):
        np.savez(folder / "plans.npz", tokens=some, plans=np.broadcast_to(plan, (len(some), 8, 3)))
        settings = f"data={data}", f"plans={folder / 'plans.npz'}", "subset=true", f"out={folder / name}"
        steps[name] = measured(*COMMAND, "score", *settings)
    steps["filter"] = measured(*COMMAND, "filter", f"data={data}", f"out={folder / 'filter'}")
    steps["stream"] = measured(sys.executable, "-P", "-c", STREAM, data)
    shutil.rmtree(folder)
    for name, (took, own, mapped) in steps.items():
        report(f"{name}, {len(tokens)} scenes ({own:.2f} GB; {mapped:.2f} mapped)", took, "s")
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the test data folder")
    parser.add_argument("--copies", type=int, nargs=2, default=COPIES, help="of its scenes, in each of the two sets")
    options = parser.parse_args()
    root = options.data / "openscene"
    with tempfile.TemporaryDirectory() as name:
        maps = Path(name) / "maps"
        for path in root.glob("maps/*/*/map.gpkg"):
            grow_map(path, maps / path.relative_to(root / "maps"))
        for path in root.glob("maps/*.json"):
            shutil.copyfile(path, maps / path.name)
        small, large = (time_steps(Path(name) / "set", root, maps, copies) for copies in options.copies)
    for step in small:
        report(f"{step}: growth in time", large[step][0] / small[step][0], "x")


if __name__ == "__main__":
    main()
