"""`filter`, as typed."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from omegaconf import OmegaConf

from drivegen.datamodules.sources.openscene import OpenScene
from tests.support import Other, Street, prepare_from


def test_it_keeps_the_scenes_that_the_devkits_scores_select(drivegen, openscene, recorded, shared):
    human, constant_velocity = recorded["scores"][:, :2, 6].T
    kept = ~((constant_velocity > 0.8) | (human < 0.8))
    assert f"Kept {kept.sum()} of 332" in drivegen("filter", f"data={openscene}", "out=hard")
    # As the devkit's Hydra reads it.
    scene_filter = OmegaConf.load("hard/filter.yaml")
    assert sorted(scene_filter.tokens) == sorted(recorded["tokens"][kept])
    assert set(scene_filter.log_names) == set(recorded["log_names"][kept])
    assert list(scene_filter) == list(
        OmegaConf.create((shared / "navsim/navtest.yaml").read_text().split("  - ")[0] + "tokens:")
    )

    source = OpenScene(shared / "openscene", "test", filter="hard/filter.yaml")
    assert [token for name in source.log_names() for token in source.read_log(name).tokens] == scene_filter.tokens
    summary = json.loads(Path("hard/filtering.json").read_text())
    assert summary["human"] == pytest.approx({"before": human.mean(), "after": human[kept].mean()}, abs=1e-5)
    assert summary["constant_velocity"]["after"] == pytest.approx(constant_velocity[kept].mean(), abs=1e-5)
    assert np.ptp(imread("hard/figure.png")) > 0.5


@dataclass
class Numbered(Street):
    def read_log(self, log_name):
        return super().read_log(log_name)._replace(tokens=["7186e23637965344"])


def test_a_token_stays_text_and_an_empty_filter_says_so(drivegen, refusal):
    prepare_from(Numbered([Other(30)]), Path("street"))
    assert "no scene is kept" in drivegen("filter", "data=street", "out=none")
    assert OmegaConf.load("none/filter.yaml").tokens == []
    drivegen("filter", "data=street", "flawed_below=0", "out=all")
    assert OmegaConf.load("all/filter.yaml").tokens == ["7186e23637965344"]
    assert "trivial_above is 80" in refusal("filter", "data=street", "trivial_above=80")
