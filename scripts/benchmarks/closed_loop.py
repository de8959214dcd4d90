"""Times PDM-Closed's replanning, beside NAVSIM's devkit if it is given, and `evaluate` in closed loop."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from drivegen.datamodules.dataset import Dataset
from drivegen.evaluators.closed_loop.simulation import Simulation
from drivegen.evaluators.closed_loop.stage import Stage
from drivegen.evaluators.pdms.closed.planner import OFFICIAL
from drivegen.scripts.benchmarks.pdms import time_devkit
from drivegen.scripts.benchmarks.timing import command_seconds, median_seconds, parser_with_peer, report

PEER_SCENE_STEP, TOWN_SCENES = 8, 128


def main() -> None:
    options = parser_with_peer(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command_seconds("prepare", f"source.root={options.data / 'openscene'}", "clips=false", f"out={folder / 'data'}")
        dataset = Dataset(folder / "data")
        numbers = np.arange(0, len(dataset), PEER_SCENE_STEP)
        peer = time_devkit(options, np.array(dataset.tokens)[numbers], np.zeros(0), folder, "closed_loop_peer.py")
        for size in len(numbers), 1:
            stages = [Stage(dataset, each, np.full(size, 50)) for each in numbers.reshape(-1, size)]
            times = [median_seconds(partial(OFFICIAL.drive, Simulation(stage))) / size for stage in stages]
            report(
                f"PDM-Closed replans, {size} scene(s) at once, one core",
                float(np.median(times)) * 1e6,
                "us/scene",
                peer.get("single_us"),
            )
        command_seconds(
            "prepare",
            "source=town",
            "source.seed=99",
            f"source.scenes={TOWN_SCENES}",
            "clips=false",
            f"out={folder / 'town'}",
        )
        for model in "human", "pdm_closed":
            took = command_seconds(
                "evaluate",
                f"data={folder / 'town'}",
                f"model={model}",
                "metric=cls",
                "batch_size=64",
                f"out={folder / model}",
            )
            report(f"drivegen evaluate model={model} metric=cls, {TOWN_SCENES} town scenes", took, "s")


if __name__ == "__main__":
    main()
