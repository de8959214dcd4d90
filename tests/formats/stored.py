"""A tiny town dataset, and what the commands made of it, as each version of the formats stored them.

When a format changes, add an archive with `python -m tests.formats.stored VERSION`. Never replace one.
"""

import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.commands import run_command

HERE = Path(__file__).parent
RECIPE = """
prepare source=town source.scenes=2 source.scenes_per_log=2 source.seed=11 clip.width=32 clip.height=32 view.width=128 view.height=32 lidar.pixels_per_m=1 out=dataset
train data=dataset model=ego_mlp model.width=8 datamodule.val_share=0 datamodule.batch_size=2 trainer.max_epochs=2 export=true out=run
evaluate data=dataset checkpoint=run/best.ckpt out=result
evaluate data=dataset model=pdm_closed metric=cls metric.duration_s=2 out=rollouts
label data=dataset size=2 out=labels
"""  # noqa: E501


def unpacked(version, folder):
    with tarfile.open(HERE / f"version_{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def store(version):
    def anonymous(member):
        return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for line in RECIPE.strip().splitlines():
            run_command(*line.split())
        with tarfile.open(HERE / f"version_{version}.tar.xz", "x:xz") as archive:
            for name in "dataset", "run/best.ckpt", "run/best.safetensors", "result", "rollouts", "labels":
                archive.add(name, Path(name).name, filter=anonymous)


if __name__ == "__main__":
    store(sys.argv[1])
