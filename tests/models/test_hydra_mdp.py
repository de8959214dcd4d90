import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.planner import Observation
from drivegen.evaluators import InputError, Labels, PDMScorer
from drivegen.evaluators.labels import write_labels
from drivegen.evaluators.teachers import LiveTeacher, StoredTeacher
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.planners.hydra_mdp.planner import HydraMDP
from tests.support import Other, Street, prepare_from, straight

VOCABULARY = np.array([straight(speed, left) for speed in (1, 5, 9, 13) for left in (0, -6)], np.float32)
SHAPE = {"view_width": 64, "view_height": 32, "lidar_pixels": 32, "backbone": "resnet10t", "fusion_layers": 1}
SHAPE |= {"backbone_channels": [8, 8, 8, 8], "decoder_width": 32, "decoder_layers": 1, "agents": 1, "fusion_dropout": 0}
TRAIN = "train", "model=hydra_mdp_small", "model.vocabulary_size=8", "datamodule.batch_size=4", "trainer.max_steps=2"


def tiny(**settings):
    torch.manual_seed(0)
    unused = dict.fromkeys(["plan_weight", "presence_weight", "box_weight", "bev_weight"], 0)
    model = HydraMDP(vocabulary_size=8, latent=True, shape=SHAPE, **unused, **settings)
    model.set_vocabulary(VOCABULARY, "test")
    return model


@pytest.fixture(scope="module")
def batch(town):
    return next(iter(scene_loader(town, ["view"], 8)))


def observed(batch):
    return Observation(batch.tokens, batch.ego, view=batch.view)


def labelled(data, out, vocabulary=VOCABULARY, metric="pdms"):
    scorer = PDMScorer(data, metric=metric)
    write_labels(scorer, vocabulary, scorer.dataset.tokens, out)
    return Labels(out)


def test_it_learns_to_leave_a_bad_human_for_the_plan_that_scores_best(town, batch):
    # The logged drive is replaced by one that leaves the road.
    batch = batch._replace(future=batch.future._replace(poses=torch.zeros(8, 10, 3)))
    batch.future.poses[:, :8] = torch.tensor(VOCABULARY[5])
    scores, chosen = PDMScorer(town).score_vocabulary(VOCABULARY, batch.tokens).score, {}
    for teacher in "pdms", None:
        model = tiny(teacher=teacher)
        model.teacher = LiveTeacher([Dataset(town)], "pdms")
        optimizer = torch.optim.Adam(model.parameters(), 1e-2, fused=True)
        for _ in range(60 if teacher else 15):
            optimizer.zero_grad()
            sum(model.losses(batch).values()).backward()
            optimizer.step()
        chosen[teacher] = model.plan(observed(batch)).numpy()
    np.testing.assert_array_equal(chosen[None], VOCABULARY[[5] * 8])
    assert scores[:, 5].mean() < 0.2
    assert PDMScorer(town)(chosen["pdms"], batch.tokens).score.mean() > 0.85 * scores.max(axis=1).mean() > 0.4


def test_the_merit_is_the_papers_weighted_sum(batch):
    model, logits = tiny(gate_exponent=2, term_exponent=3).eval(), torch.randn(8, 8, 6)
    model.decoder.forward = lambda *_: logits
    imitation, (_, collisions, area, progress, time, comfort) = logits[..., 0].softmax(1), logits.sigmoid().unbind(-1)
    expected = imitation * (collisions * area) ** 2 * ((5 * progress + 5 * time + 2 * comfort) / 12) ** 3
    torch.testing.assert_close(model.merits(observed(batch)).exp(), expected)
    np.testing.assert_array_equal(model.plan(observed(batch)), VOCABULARY[expected.argmax(dim=1)])


def test_samples_follow_the_merits_and_belong_to_their_scene(batch):
    model, chances = tiny(), torch.arange(1.0, 9.0) / 36
    model.merits = lambda seen: 2 * chances.log().expand(len(seen.tokens), -1)
    drawn = model.sample(observed(batch), 250, 2.0, seed=0)
    counts = (drawn.flatten(0, 1)[:, None] == model.vocabulary).all(dim=(2, 3)).sum(dim=0)
    assert chisquare(counts, 2000 * np.arange(1, 9) / 36).pvalue > 0.01
    alone = Observation(batch.tokens[3:4], batch.ego)
    assert torch.equal(model.sample(alone, 250, 2.0, seed=0), drawn[3:4])
    assert not torch.equal(model.sample(alone, 250, 2.0, seed=1), drawn[3:4])
    assert (model.sample(alone, 9, 0.001, seed=0) == model.plan(alone)).all()


@pytest.mark.parametrize("metric", ["pdms", "epdms"])
def test_stored_and_live_labels_give_the_same_losses(town, batch, tmp_path, metric):
    model, datasets = tiny(teacher=metric), [Dataset(town)]
    model.teacher = LiveTeacher(datasets, metric)
    live = model.losses(batch)
    model.teacher = StoredTeacher([labelled(town, tmp_path, metric=metric)], datasets, metric)
    torch.testing.assert_close(model.losses(batch), live, atol=1e-4, rtol=0)
    assert ("lane_keeping" in live) == (metric == "epdms")


def test_scenes_without_labels_or_a_future_teach_nothing(batch, tmp_path):
    model = tiny()
    model.teacher = LiveTeacher([Dataset(prepare_from(Street(frames=13), tmp_path))], "pdms")
    future = batch.future._replace(valid=torch.zeros_like(batch.future.valid))
    assert not any(model.losses(batch._replace(tokens=["s"] * 8, future=future)).values())


def test_labels_that_do_not_fit_are_refused(town, tmp_path):
    street, other = prepare_from(Street(), tmp_path / "a"), prepare_from(Street([Other(30)]), tmp_path / "b")
    labels, faster = labelled(street, tmp_path / "labels"), labelled(street, tmp_path / "faster", VOCABULARY * 2)
    for folders, data, metric, cause in [
        ([labels], town, "pdms", "36 of its scenes"),
        ([labels], other, "pdms", "other scenes"),
        ([labels], street, "epdms", "model.teacher=pdms"),
        ([labels, faster], street, "pdms", "another vocabulary"),
    ]:
        with pytest.raises(InputError, match=cause):
            StoredTeacher(folders, [Dataset(data)], metric)


def test_from_labels_at_10_hz_to_bpt_on_the_clip(drivegen, town):
    np.save("plans.npy", np.repeat(VOCABULARY, 5, axis=1))
    drivegen("label", f"data={town}", "vocabulary=plans.npy", "out=labels")
    drivegen(*TRAIN, f"data={town}", "model.labels=labels", "model.camera=clip", "out=run")
    # The checkpoint needs neither file.
    Path("plans.npy").unlink()
    Path("labels").rename("gone")
    np.testing.assert_array_equal(read_checkpoint("run/best.ckpt").build().vocabulary, VOCABULARY)
    command = "evaluate", f"data={town}", "checkpoint=run/best.ckpt", "samples=8", "temperature=20"
    drivegen(*command, "out=real")
    drivegen(*command, "seed=1", "evaluator=bpt", "evaluator.metrics.bpt.reference=real/plans.npz", "out=again")
    assert len(np.unique(np.load("real/plans.npz")["samples"][0], axis=0)) > 1
    assert json.loads(Path("again/summary.json").read_text())["measures"]["bpt_fail_to_reject"] > 0.8


def test_live_labels_a_clustered_vocabulary_and_validation_by_v2(drivegen, town):
    drivegen(*TRAIN, f"data={town}", "model.teacher=epdms", "model.latent=false", "metric=epdms", "out=run")
    assert json.loads(Path("run/summary.json").read_text())["metric"] == "epdms"
    assert len(read_checkpoint("run/best.ckpt").weights["vocabulary"].unique(dim=0)) == 8


def test_refusals(refusal, town):
    np.save("plans.npy", VOCABULARY[:5])
    assert "model.vocabulary_size=5" in refusal(*TRAIN, f"data={town}", "model.vocabulary=plans.npy", "out=a")
    assert "holds no labels" in refusal(*TRAIN, f"data={town}", "model.labels=nowhere", "out=b")
    assert "model.teacher is 'v2'" in refusal(*TRAIN, f"data={town}", "model.teacher=v2", "out=c")


def test_a_resumed_run_refuses_labels_that_were_made_anew_of_other_plans():
    model, saved = tiny(labels="labels"), tiny().state_dict()
    model.load_state_dict(saved)
    model.on_train_start()
    model.set_vocabulary(VOCABULARY[::-1].copy(), "labels")
    model.load_state_dict(saved)
    with pytest.raises(InputError, match="another vocabulary"):
        model.on_train_start()


def test_it_cannot_plan_before_it_has_a_vocabulary(batch):
    model = tiny().eval()
    model.vocabulary.zero_()
    with pytest.raises(InputError, match="checkpoint="):
        model.plan(observed(batch))
