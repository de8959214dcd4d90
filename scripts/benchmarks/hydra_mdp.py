"""Times a training step of the town's Hydra-MDP with stored labels, and with live ones."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from hydra import compose, initialize_config_module

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.evaluators.labels import Labels, write_labels
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.teachers import StoredTeacher
from drivegen.models.muon import Muon
from drivegen.models.precision import autocast, precision_for
from drivegen.scripts.application import build
from drivegen.scripts.benchmarks.timing import report
from drivegen.scripts.teaching import teach

STEPS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a town dataset of some 500 scenes, with a view of 256 x 64")
    dataset = Dataset(parser.parse_args().data)
    with initialize_config_module("drivegen.conf"):
        config = compose("train", ["experiment=town_hydra_mdp"])
    model, threads = build(config.model), torch.get_num_threads()
    teach(model, [dataset], (), threads)
    optimizer, batch_size = Muon(model.parameters(), model.learning_rate, fused=True), config.datamodule.batch_size
    loader = scene_loader(
        dataset, (*model.sensors, *model.target_fields), batch_size, 0, dataset.tokens[: STEPS * batch_size]
    )
    with tempfile.TemporaryDirectory() as folder:
        write_labels(PDMScorer(dataset), model.vocabulary.numpy(), dataset.tokens, Path(folder))
        teachers = {"stored": StoredTeacher([Labels(folder)], [dataset], "pdms"), "live": model.teacher}
        times: dict[str, list[float]] = {name: [] for name in teachers}
        # In turns, so that a machine whose speed drifts treats both alike. Loading is not counted.
        for batch in loader:
            for name, model.teacher in teachers.items():
                started = time.perf_counter()
                optimizer.zero_grad()
                with autocast(model.device, precision_for("auto", model.device)):
                    loss = torch.stack(list(model.losses(batch).values())).sum()
                loss.backward()
                optimizer.step()
                times[name].append(time.perf_counter() - started)
    stored, live = (statistics.median(times[name]) for name in teachers)
    step = f"A step of {batch_size} scenes x {len(model.vocabulary)} plans, {threads} threads"
    report(f"{step}, stored labels", stored * 1e3, "ms")
    report(f"{step}, live labels", live * 1e3, "ms")
    report("Live labels add", (live / stored - 1) * 100, "%")


if __name__ == "__main__":
    main()
