import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from drivegen import conf
from drivegen.datamodules.dataset import Dataset
from drivegen.scripts.application import SWITCHES


def test_a_sweep_does_not_land_among_another_sweeps_results(drivegen, refusal, town):
    drivegen("evaluate", "-m", f"data={town}", "model=human,constant_velocity", "out=sweep")
    assert "other files" in refusal("evaluate", "-m", f"data={town}", "model=human", "seed=0,1,2", "out=sweep")
    assert sorted(path.name for path in Path("sweep").glob("[!.]*")) == ["0", "1"]


def test_a_sweep_without_its_flag_is_explained(refusal, town):
    assert "Add -m" in refusal("evaluate", f"data={town}", "model=human", "seed=0,1")


def test_help_lists_settings_as_they_are_typed(drivegen):
    printed = drivegen("prepare", "source=town", "--help")
    assert "\nclip.width: 128\n" in printed
    assert "\nsource.scenes: 200\n" in printed


def test_a_killed_prepare_leaves_no_worker_and_resumes(tmp_path, drivegen):
    settings = "prepare", "source=town", "source.scenes=160", "clips=false", f"out={tmp_path / 'data'}"
    run = subprocess.Popen([Path(sys.executable).with_name("drivegen"), *settings, "workers=2"], stdout=subprocess.PIPE)
    while not list(tmp_path.glob("data/.unfinished/*/.parts/[!.]*.receipt")):
        assert run.poll() is None
        time.sleep(0.02)
    os.kill(run.pid, signal.SIGKILL)
    # The pipe closes once no process holds it.
    run.communicate(timeout=30)
    drivegen(*settings, "workers=1")
    assert len(Dataset(tmp_path / "data")) == 160


def test_a_sweep_goes_on_only_with_the_same_settings(drivegen, refusal, town):
    sweep = "evaluate", "-m", f"data={town}", "model=human,constant_velocity", "out=sweep"
    drivegen(*sweep)
    assert "other files" in refusal(*sweep, "metric=epdms")
    assert drivegen(*sweep, "threads=1").count("finished already") == 2


def test_one_commands_unfinished_folder_is_not_anothers(refusal, town):
    Path("busy/.unfinished/key").mkdir(parents=True)
    assert "another run" in refusal("train", f"data={town}", "model=ego_mlp", "out=busy")
    assert "unfinished work" in refusal("evaluate", f"data={town}", "model=human", "out=busy")
    assert Path("busy/.unfinished/key").exists()


def test_files_that_changed_behind_a_result_are_noticed(drivegen, refusal, town):
    drivegen("evaluate", "-m", f"data={town}", "model=human,constant_velocity", "out=plans")
    drivegen("score", f"data={town}", "plans=plans/0/plans.npz", "out=result")
    for name in "plans.npz", "scores.csv":
        Path("plans/1", name).replace(Path("plans/0", name))
    assert "has changed" in refusal("show", f"data={town}", "results=result")
    assert "was changed" in refusal("compare", "results=plans/0")


def test_settings_of_the_wrong_kind(refusal):
    for setting in "view=true", "clip=null", "ray=false":
        assert f"{setting.partition('=')[0]} is" in refusal("prepare", "source=town", setting)


def test_every_switch_of_the_configs_is_checked_as_one():
    def switches(node):
        for key, value in node.items():
            yield from switches(value) if isinstance(value, dict) else [key] * isinstance(value, bool)

    configs = (yaml.safe_load(path.read_text()) for path in Path(conf.__file__).parent.rglob("*.yaml"))
    assert {key for config in configs for key in switches(config)} <= SWITCHES


@pytest.mark.parametrize("setting", ["checkpoint_steps=null", "model.learning_rate=fast", "model.latent=no"])
def test_a_mistyped_value_of_training_is_named(refusal, town, setting):
    assert f"{setting.partition('=')[0]} is" in refusal("train", f"data={town}", "model=transfuser_small", setting)
