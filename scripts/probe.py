"""`drivegen probe`: whether generated town video obeys its conditions."""

import json

import numpy as np
from omegaconf import DictConfig

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.clips.settings import clip_settings_of
from drivegen.datamodules.csv_files import write_csv
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.folders import output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.evaluators.obedience import Verdict, judge, summarize
from drivegen.evaluators.results import describe
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.probe import Probe
from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.ranks import torch_device

SUMMARY = "obedience.json"


def run(config: DictConfig) -> None:
    device, out = torch_device(config.device), path_of(config.out)
    dataset, real = Dataset(config.data), Dataset(config.real or config.data)
    if "generated" in real.manifest.origins:
        raise InputError(f"{real.folder}: is generated, and has no masks. Give real= the dataset that it came from.")
    clips, masks, numbers = (
        Samples(dataset, ("clip", "conditions")),
        Samples(real, ("classes",)),
        real.numbers_of(dataset.tokens),
    )
    clips.check(np.arange(len(dataset)))
    masks.check(numbers)
    if clip_settings_of(dataset) != clip_settings_of(real):
        raise InputError(
            f"{real.folder}: has other clip settings than {dataset.folder}. Give the dataset that it came from."
        )
    probe = read_checkpoint(str(config.checkpoint)).build_a(Probe).to(device)
    with output_folder(out, SUMMARY) as folder:
        verdicts = [
            judge(probe, clips[row], np.asarray(masks[number].classes), device)
            for row, number in with_progress(enumerate(numbers), "Probing", len(numbers))
        ]
        write_csv(folder / "clips.csv", Verdict._fields, verdicts)
        summary = summarize(verdicts)
        (folder / SUMMARY).write_text(
            json.dumps(summary | {"scenes": len(verdicts), "config": settings_of(config)}, indent=1) + "\n"
        )
    print(f"{len(verdicts)} clips: {describe(summary)}\nWrote {out}")
