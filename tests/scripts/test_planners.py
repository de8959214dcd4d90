"""What `evaluate` shows a planner, ours or a user's, and what it refuses."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from drivegen.models.planners.baselines import ConstantVelocity
from tests.commands import run_command

MANUAL = Path(__file__).parents[2] / "docs/planners.md"


class Spy(ConstantVelocity):
    seen = None

    def plan(self, observation):
        Spy.seen = observation
        return super().plan(observation)


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    """Two scenes with a 60° view and 16 m of LiDAR."""
    out = tmp_path_factory.mktemp("unusual")
    sensors = "view.field_of_view_deg=60", "view.width=64", "view.height=32", "lidar.range_m=16", "clip.frames=1"
    run_command("prepare", "source=town", "source.scenes=2", *sensors, "workers=1", f"out={out}")
    return out


def test_the_manuals_planner_runs_from_its_own_config_folder(drivegen, town, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    *files, command = re.findall(r"```\w+\n(.*?)```", MANUAL.read_text().partition("## Your own")[2], re.DOTALL)
    for text in files:
        assert len(text.splitlines()) <= 20
        path = Path(text.splitlines()[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert "PDMS" in drivegen(*shlex.split(command)[1:], f"data={town}")
    drivegen("evaluate", "model=constant_velocity", f"data={town}", "out=steady")
    cautious, steady = (np.load(f"{out}/plans.npz")["plans"][:, -1, 0] for out in ("results/cautious", "steady"))
    # Braking at 2 m/s² for 4 s loses 16 m, unless the car stops first.
    lost = (steady - cautious)[steady > 4 * 8]
    assert set(lost.round(2)) == {0, 16}


@pytest.mark.parametrize(("sensors", "privileged"), [((), False), (("view",), False), (("lidar", "clip"), True)])
def test_a_planner_sees_only_what_it_declares(drivegen, unusual, monkeypatch, sensors, privileged):
    monkeypatch.setattr(Spy, "sensors", sensors, raising=False)
    monkeypatch.setattr(Spy, "privileged", privileged, raising=False)
    drivegen("evaluate", f"data={unusual}", "model=constant_velocity", f"model._target_={__name__}.Spy")
    given = {name for name, value in vars(Spy.seen).items() if value is not None and len(value)}
    assert given == {"tokens", "ego", *sensors, *["scenes"] * privileged}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("sensors", ("targets",), "view, lidar, clip"),
        ("plan", None, "not a planner"),
        ("plan", lambda *_: [1, 2], "returned a list"),
        ("plan", lambda *_: np.zeros((2, 7, 3)), "Spy.plan"),
    ],
)
def test_bad_planners(refusal, unusual, monkeypatch, name, value, cause):
    monkeypatch.setattr(Spy, name, value, raising=False)
    assert cause in refusal("evaluate", f"data={unusual}", "model=constant_velocity", f"model._target_={__name__}.Spy")


def test_ltf_trains_and_runs_on_clips_alone(drivegen, refusal):
    sensors = "view=null", "lidar=null", "clip.frames=2", "clip.width=48", "clip.height=32"
    drivegen("prepare", "source=town", "source.scenes=2", *sensors, "workers=1", "out=clips")
    assert "2 of 2 scenes have no view" in refusal("evaluate", "data=clips", "model=ltf_small")
    assert "have no lidar" in refusal("evaluate", "data=clips", "model=transfuser_small", "model.camera=clip")
    settings = "model=ltf_small", "model.camera=clip", "datamodule.batch_size=2", "datamodule.val_share=0"
    assert "have no targets" in refusal("train", "data=clips", *settings)
    plan_only = "model.bev_weight=0", "model.presence_weight=0", "model.box_weight=0"
    drivegen("train", "data=clips", *settings, *plan_only, "trainer.max_epochs=1", "out=run")
    assert "on 2 scenes" in drivegen("evaluate", "data=clips", "checkpoint=run/best.ckpt")


def test_a_dataset_without_clips_is_refused(refusal, openscene):
    assert "clips=false" in refusal("evaluate", f"data={openscene}", "model=ltf_small")


def test_sensors_of_another_extent_are_refused(drivegen, refusal, unusual):
    data = f"data={unusual}"
    assert "view.field_of_view_deg=60" in refusal("evaluate", data, "model=ltf_small", "model.field_of_view_deg=140")
    assert "lidar.range_m=16" in refusal("evaluate", data, "model=transfuser_small")
    # LTF reads no LiDAR, but its targets have the LiDAR's range.
    drivegen("evaluate", data, "model=ltf_small")
    assert "lidar.range_m=16" in refusal("train", data, "model=ltf_small", "datamodule.val_share=0")


def test_a_failed_plan_stands_still_in_the_mean_error(drivegen, town, monkeypatch):
    for value in "0", "nan":
        monkeypatch.setattr(Spy, "plan", lambda _, seen, value=value: np.full((len(seen.tokens), 8, 3), float(value)))
        drivegen(
            "evaluate", f"data={town}", "model=constant_velocity", f"model._target_={__name__}.Spy", f"out={value}"
        )
    standing, failed = (json.loads(Path(out, "summary.json").read_text())["measures"] for out in ("0", "nan"))
    assert failed == standing
    assert failed["ade_4s"] > 5


def test_untrained_weights_are_seeded_and_noted(drivegen, town):
    assert all("untrained" in drivegen("evaluate", f"data={town}", "model=ego_mlp", f"out={out}") for out in "ab")
    assert Path("a/scores.csv").read_text() == Path("b/scores.csv").read_text()
