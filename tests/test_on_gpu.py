"""Commands give on a GPU what they give on the CPU. The scorer's and BPT's own checks lie with their other tests."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from tests.support import needs_gpu

pytestmark = needs_gpu
DEVICES = "cpu", "cuda"


def on_both(drivegen, *arguments):
    for number, device in enumerate(DEVICES):
        drivegen(*arguments, f"device={device}", f"out={number}")
    return Path("0"), Path("1")


def score_in(folder):
    return json.loads((folder / "summary.json").read_text())["score"]


@pytest.mark.parametrize(
    "settings",
    [
        ("model=transfuser_small", "trainer.precision=16-mixed", "trainer.gradient_clip_val=1"),
        ("model=hydra_mdp_small", "model.vocabulary_size=16", "trainer.precision=bf16-mixed", "metric=epdms"),
        ("model=ltf_clip_small", "trainer.precision=16-mixed", "datamodule.preload=true"),
        ("model=emma_encoder", "trainer.precision=bf16-mixed"),
        ("model=ego_mlp",),
    ],
    ids=lambda settings: settings[0],
)
def test_a_planner_trained_on_a_gpu_plans_alike_on_both(drivegen, town, settings):
    short = "trainer.max_epochs=2", "datamodule.batch_size=8"
    drivegen("train", f"data={town}", *settings, *short, "device=cuda", "out=run")
    results = on_both(drivegen, "evaluate", f"data={town}", "checkpoint=run/best.ckpt")
    np.testing.assert_allclose(*(np.load(each / "plans.npz")["plans"] for each in results), atol=1e-3)
    assert score_in(results[0]) == pytest.approx(score_in(results[1]), abs=1e-3)


def test_emma_trains_and_draws_the_same_samples(drivegen, town):
    shutil.copytree(town, "data")
    short = "model.encoder=town_emma", "trainer.max_epochs=1", "datamodule.batch_size=8"
    assert "Wrote" in drivegen("train", "data=data", "model=emma_small", *short, "device=cuda", "out=run")
    results = on_both(drivegen, "evaluate", f"data={town}", "checkpoint=town_emma", "samples=10")
    for name in "plans", "samples":
        first, second = (np.load(each / "plans.npz")[name] for each in results)
        # Rounding can tip a draw that lies between two tokens.
        assert np.isclose(first, second, atol=1e-4).all(axis=(-2, -1)).mean() > 0.95


def test_the_same_video_is_generated(drivegen, town):
    made = (
        Samples(Dataset(each), ["clip"]) for each in on_both(drivegen, "generate", f"data={town}", "precision=32-true")
    )
    first, second = (np.stack([each[number].clip.video for number in range(0, 36, 5)]).astype(int) for each in made)
    assert np.abs(first - second).mean() < 0.5 < first.std()


def test_the_same_labels_are_written(drivegen, town):
    first, second = (np.load(each / "subscores.npy") for each in on_both(drivegen, "label", f"data={town}", "size=16"))
    assert len(np.unique(first)) > 16
    np.testing.assert_array_equal(first, second)


def test_a_camera_planner_drives_alike_in_closed_loop(drivegen, town):
    loop = "metric=cls", "metric.duration_s=2", "metric.rate_hz=1"
    first, second = map(score_in, on_both(drivegen, "evaluate", f"data={town}", "checkpoint=town_emma", *loop))
    assert first == pytest.approx(second, abs=0.01)
