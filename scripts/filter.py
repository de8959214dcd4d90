"""`drivegen filter`: the scenes that are neither trivial nor flawed, as a NAVSIM scene filter."""

import numpy as np
from omegaconf import DictConfig

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.errors import check_number
from drivegen.datamodules.folders import output_folder
from drivegen.datamodules.progress import with_progress
from drivegen.evaluators.filtering import FILTER, Filtering
from drivegen.evaluators.filtering_figure import save_figure
from drivegen.evaluators.measuring import measure
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.scoring import scorable_tokens
from drivegen.models.planners.baselines import ConstantVelocity, Human
from drivegen.scripts.application import metric_of, path_of, settings_of

BATCH_SIZE = 256


def run(config: DictConfig) -> None:
    for name in "trivial_above", "flawed_below":
        check_number(name, config[name], 0, 1)
    scorer = PDMScorer(path_of(config.data), config.device, config.threads, metric_of(config))
    out, tokens = path_of(config.out), scorable_tokens(scorer, config.subset)
    with output_folder(out, FILTER) as folder:
        plans = _baseline_plans(scorer, tokens)
        constant_velocity, human = scorer.score_run(plans, tokens).score.T
        bounds = config.trivial_above, config.flawed_below
        filtering = Filtering(
            scorer.dataset, scorer.metric, tokens, constant_velocity, human, plans[:, 1, -1, :2], *bounds
        )
        save_figure(folder / "figure.png", filtering)
        filtering.save(folder, settings_of(config))
    _show(filtering)
    print(f"Wrote {out / FILTER}")


def _baseline_plans(scorer: PDMScorer, tokens: list[str]) -> np.ndarray:
    """[scenes, 2, 8, 3]: constant velocity's, and the human's."""
    loader, planners = scene_loader(scorer.dataset, (), BATCH_SIZE, tokens=tokens), (ConstantVelocity(), Human())
    batches = with_progress(loader, "Planning", len(loader))
    return np.vstack(
        [np.hstack([measure(each, batch, scorer.dataset, ()).plans for each in planners]) for batch in batches]
    )


def _show(filtering: Filtering) -> None:
    print(
        f"Kept {filtering.is_kept.sum()} of {len(filtering.tokens)} scenes by {filtering.metric}: "
        f"constant velocity is above {filtering.trivial_above} in {filtering.is_trivial.sum()}, "
        f"and the human below {filtering.flawed_below} in {filtering.is_flawed.sum()}"
    )
    for name, means in filtering.means.items():
        print(f"{name}: " + ", ".join(f"{mean:.4f} {stage}" for stage, mean in means.items() if mean is not None))
    for note in filtering.notes:
        print(f"Note: {note}")
