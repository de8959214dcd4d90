"""What an earlier release stored opens whole, and what a later one stores is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from drivegen.datamodules import manifest
from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.evaluators import PDMScorer
from drivegen.evaluators.labels import Labels
from drivegen.models import checkpoints
from tests.formats.stored import unpacked

NEWEST = max(manifest.FORMAT_VERSION, checkpoints.FORMAT_VERSION)


@pytest.fixture(params=range(1, NEWEST + 1), autouse=True)
def stored(request, drivegen):
    return unpacked(request.param, Path())


def score_in(folder):
    return json.loads(Path(folder, "summary.json").read_text())["score"]


def test_every_field_of_a_sample_opens():
    fields = "clip", "classes", "layout", "conditions", "view", "lidar", "targets"
    sample = Samples(Dataset("dataset"), fields)[1]
    assert (sample.clip.video.shape, sample.view.shape) == ((17, 3, 32, 32), (3, 32, 128))
    assert all(each.any() for each in (sample.clip.video, sample.classes, sample.layout.boxes, sample.lidar))


@pytest.mark.parametrize(("name", "tolerance"), [("best.ckpt", 1e-5), ("best.safetensors", 1e-2)])
def test_a_checkpoint_plans_as_it_did(drivegen, name, tolerance):
    drivegen("evaluate", "data=dataset", f"checkpoint={name}", "out=again")
    np.testing.assert_allclose(*(np.load(f"{each}/plans.npz")["plans"] for each in ("again", "result")), atol=tolerance)


def test_results_open_and_their_plans_score_as_they_did(drivegen):
    drivegen("score", "data=dataset", "plans=result/plans.npz", "out=again")
    assert score_in("again") == pytest.approx(score_in("result"))
    assert f"{score_in('result'):.4f}" in drivegen("compare", "results=result", "out=table")
    drivegen("show", "data=dataset", "results=rollouts", "scenes=1", "out=page")
    assert "<video" in next(Path("page").glob("*.html")).read_text()


def test_labels_are_the_scores_of_their_vocabulary():
    labels = Labels("labels")
    expected = PDMScorer("dataset").score_vocabulary(labels.vocabulary, labels.tokens).score
    assert expected.any()
    np.testing.assert_allclose(labels(labels.tokens)["score"], expected, atol=1e-5)


def test_newer_versions_are_refused(refusal):
    torch.save(torch.load("best.ckpt") | {"format_version": 99}, "newer.ckpt")
    assert "Upgrade drivegen" in refusal("evaluate", "data=dataset", "checkpoint=newer.ckpt")
    np.savez("newer.npz", **dict(np.load("result/plans.npz")) | {"format_version": 99})
    assert "Upgrade drivegen" in refusal("score", "data=dataset", "plans=newer.npz")
    for path, command in {
        Path("result/summary.json"): ("compare", "results=result"),
        Path("dataset/manifest.json"): ("filter", "data=dataset"),
    }.items():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
        assert "Upgrade drivegen" in refusal(*command)
