"""Fits a tokenizer and a generator to a few clips of real video, and measures how near the generated ones come."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import numpy as np

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.scripts.benchmarks.timing import command_seconds, report

MOST_CLIPS = 64
FIT = "data=real datamodule.val_share=0 datamodule.batch_size=4 datamodule.preload=true trainer.gradient_clip_val=1"
RUNS = {
    "tokenizer": (150, "model=tokenizer"),
    "generator": (100, "model=generator_small model.tokenizer_checkpoint=tokenizer/best.ckpt model.cache_latents=true"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="a short drive, as for source=drive")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    drive, device = options.drive.absolute(), f"device={options.device}"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        command_seconds("prepare", "source=drive", f"source.root={drive}", "source.every_s=2", "out=real")
        for name, (epochs, model) in RUNS.items():
            length = f"trainer.max_epochs={epochs}", f"trainer.check_val_every_n_epoch={epochs}"
            took = command_seconds("train", *FIT.split(), *model.split(), *length, device, f"out={name}")
            report(f"train the {name}", took, "s")
        command_seconds("generate", "data=real", "checkpoint=generator/best.ckpt", device, "out=made")
        real, made = (next(iter(scene_loader(name, ["clip"], MOST_CLIPS))).clip for name in ("real", "made"))
    assert real is not None
    assert made is not None
    squares = [
        [
            (one.float() - other)[has_one & has_other].square().mean()
            for other, has_other in zip(real.video, real.valid, strict=True)
        ]
        for one, has_one in zip(made.video, made.valid, strict=True)
    ]
    psnr, is_own = 10 * np.log10(255**2 / np.array(squares)), np.eye(len(squares), dtype=bool)
    report(f"PSNR of {len(squares)} clips against their own real ones", psnr[is_own].mean(), "dB")
    report("  against the others", psnr[~is_own].mean(), "dB")


if __name__ == "__main__":
    main()
