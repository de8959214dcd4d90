"""Tunes EMMA's default base, which it downloads, for a few steps on the town, and then samples plans from it."""

import argparse
import contextlib
import csv
import statistics
import tempfile
from pathlib import Path

from drivegen.scripts.benchmarks.timing import command_seconds, report

EPOCHS = 2
TOWN = "prepare source=town view=null lidar=null"
COMMANDS = (
    f"{TOWN} source.seed=0 source.scenes=24 source.scenes_per_log=2 out=train",
    f"{TOWN} source.seed=1 source.scenes=4 source.scenes_per_log=1 out=val",
    "train model=emma model.tuning=lora model.learning_rate=1e-3 data=train val_data=val datamodule.batch_size=2 "
    f"trainer.max_epochs={EPOCHS} trainer.check_val_every_n_epoch={EPOCHS} trainer.log_every_n_steps=1 out=run",
    # This fails if a sample does not parse.
    "evaluate checkpoint=run/best.ckpt data=val samples=5 out=result",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for words in map(str.split, COMMANDS):
            report(words[0], command_seconds(*words, f"device={device}"), "s")
        with next(Path("run").rglob("metrics.csv")).open() as file:
            steps = [row for row in csv.DictReader(file) if row["train/loss"]]
    for epoch in range(EPOCHS):
        losses = [float(row["train/loss"]) for row in steps if int(row["epoch"]) == epoch]
        report(f"mean loss of epoch {epoch}", statistics.fmean(losses), "")


if __name__ == "__main__":
    main()
