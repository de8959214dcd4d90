"""`drivegen evaluate`: a planner's plans on a dataset, and their PDM score."""

import itertools

import numpy as np
import torch
from omegaconf import DictConfig

from drivegen.datamodules.folders import output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.datamodules.scene.planner import EgoHistory, Observation, ego_history
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.plans import Plans, save_plans
from drivegen.evaluators.results import SUMMARY, scorable_tokens, score_runs
from drivegen.scripts.application import build, path_of, settings_of


def run(config: DictConfig) -> None:
    out = path_of(config.out)
    scorer = PDMScorer(path_of(config.data), config.device, config.threads)
    with output_folder(out, SUMMARY) as folder:
        planner, tokens, poses = build(config.model), scorable_tokens(scorer, config.subset), []
        batches = list(itertools.batched(tokens, 64))
        for batch in with_progress(batches, "Planning", len(batches)):
            scenes = [scorer.dataset[number] for number in scorer.dataset.numbers_of(batch)]
            fields = zip(*(ego_history(scene) for scene in scenes), strict=True)
            ego = EgoHistory(*(torch.from_numpy(np.stack(field)) for field in fields))
            poses.append(np.asarray(planner.plan(Observation(batch, ego, scenes=scenes))))
        plans = Plans(tokens, np.concatenate(poses))
        save_plans(folder / "plans.npz", plans)
        results = score_runs(scorer, [plans], config.subset, out)
        results.save(folder, settings_of(config))
    results.show()
    print(f"Wrote {out}")
