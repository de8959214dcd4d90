"""Times each command on a small and a large town, start to exit. `demo`, `repair` and `align` are made of these."""

import argparse
import contextlib
import tempfile

from drivegen.scripts.benchmarks.timing import command_seconds, report

# Each writes to a folder of its own name.
COMMANDS = {
    "prepare": "source=town source.seed=4321 source.scenes={scenes} view=null lidar=null",
    "evaluate": "data=prepare checkpoint=town_emma",
    "score": "data=prepare plans=evaluate/plans.npz",
    "compare": "results=[evaluate,score]",
    "show": "data=prepare results=evaluate scenes=8",
    "label": "data=prepare size=8",
    "filter": "data=prepare",
    "train": "data=prepare model=ego_mlp datamodule.batch_size=8 trainer.max_epochs=2",
    "generate": "data=prepare",
    "probe": "data=generate real=prepare",
    "coeval": "data=prepare variants=[real,wrong_scene]",
}


def time_commands(scenes: int, device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {
            name: command_seconds(name, *words.format(scenes=scenes).split(), f"device={device}", f"out={name}")
            for name, words in COMMANDS.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scenes", type=int, nargs=2, default=(32, 160))
    options = parser.parse_args()
    (few, many), (small, large) = options.scenes, (time_commands(each, options.device) for each in options.scenes)
    for name in COMMANDS:
        report(f"{name}, {few} scenes", small[name], "s")
        report(f"  {many} scenes", large[name], "s")
        report("  each further scene", (large[name] - small[name]) / (many - few) * 1e3, "ms")


if __name__ == "__main__":
    main()
