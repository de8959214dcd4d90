"""The small base, from its encoder's training to the shipped weights."""

import numpy as np
import pytest
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.scene.planner import Observation
from drivegen.evaluators import PDMScorer, average_displacement_error
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.planners.baselines import ConstantVelocity
from drivegen.models.planners.emma.encoder_training import MARKS_M, examples_of


def test_every_frame_of_a_clip_is_taught_the_drive_from_there(batch):
    """On a circle of 50 m, at 8 m/s and gaining 1 m/s a second."""

    def poses(times):
        headings = (8 * times + times**2 / 2) / 50
        return torch.stack([50 * headings.sin(), 50 * (1 - headings.cos()), headings], dim=-1)

    ahead = 0.5 * torch.arange(1, 11)
    clip = batch.clip._replace(poses=poses(batch.clip.times))
    future = batch.future._replace(poses=poses(ahead.expand(3, -1)))
    examples = examples_of(batch._replace(clip=clip, future=future), [[6], [16], [16]])
    assert examples.speed.tolist() == pytest.approx([7, 8, 8], abs=0.02)
    assert examples.speeds[0].tolist() == pytest.approx((6.75 + ahead).tolist(), abs=0.02)
    assert examples.headings[0].tolist() == pytest.approx(MARKS_M / 50, abs=0.002)
    # The last log ends after 2 s and 18 m.
    assert examples.speeds[2].isfinite().sum() == 4
    assert examples.headings[2].isfinite().sum() == 7


def test_the_recipe_runs_and_its_checkpoint_samples(drivegen, refusal, town, tmp_path):
    short = f"data={town}", "model.base.channels=4", "model.base.width=32", "model.base.layers=1"
    short += "trainer.max_steps=2", "datamodule.batch_size=4", "trainer.precision=32-true"
    assert "model.encoder must be given" in refusal("train", "experiment=town_emma", *short, "out=blind")
    drivegen("train", "experiment=town_emma_encoder", *short, "out=encoder")
    drivegen("train", "experiment=town_emma", *short, "model.encoder=encoder/best.ckpt", "out=emma")
    encoder, whole = (read_checkpoint(f"{run}/best.ckpt").weights for run in ("encoder", "emma"))
    kept = [name for name in encoder if "_head." not in name]
    assert all(torch.equal(encoder[name], whole[f"network.model.{name}"]) for name in kept)
    assert any("running_mean" in name for name in kept)

    (tmp_path / "encoder" / "best.ckpt").unlink()
    drivegen("evaluate", "checkpoint=emma/best.safetensors", f"data={town}", "samples=3", "batch_size=18", "out=plans")
    samples = np.load("plans/plans.npz")["samples"]
    assert samples.shape == (36, 3, 10, 3)
    assert np.isfinite(samples).all()


@pytest.fixture(scope="module")
def shipped():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        return read_checkpoint("town_emma").build()


@pytest.fixture(scope="module")
def scenes(town):
    return next(iter(scene_loader(town, ["clip"], 36)))


def test_town_emma_drives_by_what_it_sees(shipped, scenes, town):
    def score(planner, clip):
        plans = planner.plan(Observation(scenes.tokens, scenes.ego, clip=clip))
        return float(PDMScorer(town)(plans, scenes.tokens).score.mean())

    own = score(shipped, scenes.clip)
    assert own > score(ConstantVelocity(), None) + 0.25
    assert own > score(shipped, scenes.clip._replace(video=scenes.clip.video.roll(16, dims=0))) + 0.15


def test_the_best_of_town_emmas_samples_is_nearer_the_log_than_its_greedy_plan(shipped, scenes):
    observation, logged = Observation(scenes.tokens, scenes.ego, clip=scenes.clip), scenes.future.poses
    samples = shipped.sample(observation, 10, 1.0, seed=0)
    assert np.median([len(each.unique(dim=0)) for each in samples]) == 10
    best = average_displacement_error(samples, logged).amin(dim=1)
    assert best.mean() < average_displacement_error(shipped.plan(observation), logged).mean()
