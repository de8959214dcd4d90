"""`train`, as typed, and what `evaluate` and `compare` make of its runs."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock

from drivegen.evaluators.plans import load_plans
from drivegen.evaluators.submission import TEAM_KEYS
from drivegen.evaluators.versions import V1
from drivegen.models.checkpoints import read_checkpoint
from tests.commands import run_command
from tests.support import files_in

QUICK = "trainer.max_epochs=2", "datamodule.batch_size=5", "trainer.log_every_n_steps=1"
SWEEP = "train", "-m", "model=ltf_small,ego_mlp", "seed=0,1", *QUICK


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def scores_in(folder):
    return {row["token"]: float(row["score"]) for row in rows_of(Path(folder, "scores.csv")) if "town" in row["token"]}


def json_in(path):
    return json.loads(Path(path).read_text())


def assert_same_weights(first, second):
    torch.testing.assert_close(read_checkpoint(first).weights, read_checkpoint(second).weights, rtol=0, atol=0)


@pytest.fixture(scope="module")
def sweep(town, tmp_path_factory):
    """Jobs 0 and 1 are LTF, and 2 and 3 the MLP."""
    out = tmp_path_factory.mktemp("sweep")
    run_command(*SWEEP, f"data={town}", f"out={out}")
    return out


def test_a_sweep_compares_as_two_models_of_two_seeds(drivegen, sweep):
    drivegen("compare", f"results={sweep}", "out=table")
    groups = json_in("table/comparison.json")["groups"]
    assert list(groups) == ["ltf_small", "ego_mlp"]
    for group, jobs in zip(groups.values(), ["01", "23"], strict=True):
        means = [np.mean(list(scores_in(sweep / job).values())) for job in jobs]
        assert group["mean"]["score"] == pytest.approx(np.mean(means))
        assert group["deviation"]["score"] == pytest.approx(np.std(means, ddof=1))


def test_the_same_sweep_again_leaves_finished_jobs_alone(drivegen, refusal, town, sweep):
    before = files_in(sweep / "0")
    assert drivegen(*SWEEP, f"data={town}", f"out={sweep}").count("finished already") == 4
    assert "never overwritten" in refusal("train", f"data={town}", "model=ego_mlp", f"out={sweep / '0'}")
    assert files_in(sweep / "0") == before


def test_an_experiment_can_hold_a_sweep(drivegen, town):
    drivegen("evaluate", "-m", "experiment=table1_baselines", f"data={town}", "out=results")
    drivegen("compare", "results=results", "out=table")
    assert list(json_in("table/comparison.json")["groups"]) == ["constant_velocity", "human"]


def test_each_epoch_logs_the_subscores_and_the_best_one_is_kept(drivegen, town):
    settings = "trainer.max_epochs=6", "model.learning_rate=0.02", "model.width=16"
    drivegen("train", f"data={town}", "model=ego_mlp", *QUICK, *settings, "out=run")
    epochs = [row for row in rows_of("run/logs/version_0/metrics.csv") if row["val/score"]]
    assert len(epochs) == 6
    assert all(row[f"val/{column}"] for row in epochs for column in V1.columns)
    scores = [float(row["val/score"]) for row in epochs]
    assert max(scores) > scores[-1], "the last epoch must not be the best, or this shows nothing"
    assert scores[json_in("run/training.json")["best_epoch"]] == max(scores)
    drivegen("evaluate", f"data={town}", "checkpoint=run/best.ckpt", "out=result")
    evaluated = scores_in("result")
    assert np.mean([evaluated[token] for token in scores_in("run")]) == pytest.approx(max(scores), abs=1e-5)


def test_a_submission_has_a_seed_for_each_checkpoint(drivegen, refusal, town, sweep):
    both = f"data={town}", f"checkpoint=[{sweep}/0/best.ckpt,{sweep}/1/last.ckpt]", "submission=true"
    assert "team lacks" in refusal("evaluate", *both)
    drivegen("evaluate", *both, *(f"team.{key}=example" for key in TEAM_KEYS), "out=both")
    drivegen("evaluate", f"data={town}", f"checkpoint={sweep}/1/last.ckpt", "out=second")
    first, second = load_plans(Path("both/submission.pkl"))
    (alone,) = load_plans(Path("second/plans.npz"))
    assert first.tokens == second.tokens == alone.tokens
    np.testing.assert_allclose(second.poses, alone.poses, atol=1e-6)
    assert np.abs(first.poses - second.poses).max() > 0.01


def test_a_run_can_start_from_a_checkpoint(drivegen, town, sweep):
    start = sweep / "3/best.ckpt"
    drivegen(
        "train", f"data={town}", "model=ego_mlp", *QUICK, f"checkpoint={start}", "model.learning_rate=0", "out=run"
    )
    assert_same_weights("run/best.ckpt", start)


def test_two_ranks_give_the_validation_score_of_one(drivegen, town):
    # Batch norms come to differ between the ranks, which get two validation batches and one.
    settings = "model=ltf_small", "datamodule.batch_size=6", "trainer.max_epochs=2", "model.optimizer=adam"
    drivegen("train", f"data={town}", *settings, "trainer.devices=2", "out=run")
    drivegen("evaluate", f"data={town}", "checkpoint=run/best.ckpt", "out=one")
    for name, column in ("scores.csv", "score"), ("measures.csv", "ade_4s"):
        two, one = ({row["token"]: row[column] for row in rows_of(f"{out}/{name}")} for out in ("run", "one"))
        tokens = [token for token in two if "town" in token]
        assert len(tokens) == json_in("run/summary.json")["scenes"]
        assert [float(two[each]) for each in tokens] == pytest.approx([float(one[each]) for each in tokens], abs=1e-4)


@pytest.fixture
def faulty(town):
    """A run of 4 epochs of 4 steps that saves every step, but for an epoch's last before its validation."""
    model = "model=ego_mlp", "model._target_=tests.faults.Faulty", "model.width=16", "model.schedule=cosine"
    return "train", f"data={town}", *model, *QUICK, "trainer.max_epochs=4", "checkpoint_steps=1"


def test_a_killed_run_resumes_to_the_same_weights(drivegen, refusal, faulty, tmp_path):
    command = [Path(sys.executable).with_name("drivegen"), *faulty, f"out={tmp_path / 'killed'}"]
    killed = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | {"FAULT": "kill"})
    assert killed.returncode == -signal.SIGKILL
    assert torch.load("killed/last.ckpt")["global_step"] == 9
    assert "seed=0). Give those" in refusal(*faulty, "seed=1", "out=killed")
    assert "resume=true" in refusal(*faulty, "resume=false", "out=killed")
    assert "Resuming" in drivegen(*faulty, "out=killed")
    drivegen(*faulty, "out=whole")
    for name in "last.ckpt", "best.ckpt":
        assert_same_weights(f"killed/{name}", f"whole/{name}")
    assert json_in("killed/training.json") == json_in("whole/training.json")


@pytest.mark.parametrize(("fault", "cause"), [("loss", "the loss is nan"), ("gradient", "weights are not finite")])
def test_a_diverged_run_stops_and_keeps_the_last_good_checkpoint(drivegen, refusal, faulty, monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT", fault)
    assert cause in refusal(*faulty, "out=run")
    kept = torch.load("run/last.ckpt")
    assert kept["global_step"] == 9
    assert all(tensor.isfinite().all() for tensor in kept["state_dict"].values())
    monkeypatch.delenv("FAULT")
    assert "Resuming" in drivegen(*faulty, "trainer.gradient_clip_val=1", "out=run")


def test_mixed_precision_and_accumulation_are_config(drivegen, town):
    settings = "trainer.precision=bf16-mixed", "trainer.accumulate_grad_batches=2"
    drivegen("train", f"data={town}", "model=transfuser_small", *QUICK, *settings, "out=run")
    losses = [row for row in rows_of("run/logs/version_0/metrics.csv") if row["train/loss"]]
    assert json_in("run/training.json")["steps"] == len(losses) == 4
    terms = [sum(float(row[f"train/{name}"]) for name in ("plan", "presence", "boxes", "bev")) for row in losses]
    assert terms == pytest.approx([float(row["train/loss"]) for row in losses], rel=1e-5)


def test_an_offline_wandb_sweep_holds_curves_tables_and_pictures(drivegen, town, tmp_path, monkeypatch):
    for name in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    settings = "model=ego_mlp", *QUICK, "trainer.max_epochs=1", "logger=wandb", "logger.offline=true"
    drivegen("train", "-m", f"data={town}", *settings, "seed=0,1", "out=my_sweep")
    for job in "01":
        (run,) = Path("my_sweep", job, "wandb").glob("offline-run-*")
        (table,) = map(json_in, run.rglob("subscores*.table.json"))
        (row,) = (dict(zip(table["columns"], row, strict=True)) for row in table["data"])
        (means,) = json_in(f"my_sweep/{job}/training.json")["validation"]
        assert {column: row[column] for column in V1.columns} == {column: means[column] for column in V1.columns}
        assert len(list(run.rglob("worst_scenes*.png"))) == min(8, row["scenes"])
        record, scores = next(run.glob("*.wandb")).read_bytes(), scores_in(f"my_sweep/{job}")
        for words in "train/loss", "val/score", f"my_sweep/{job}", min(scores, key=scores.get):
            assert words.encode() in record


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["model=human"], "nothing to learn"),
        (["datamodule.batch_size=500"], "too few training scenes"),
        (["trainer.precision=fp16"], "16-mixed"),
        (["+model.lr=1"], "'lr'"),
        (["trainer.accumulate_grad_batches=0"], "accumulate_grad_batches is 0"),
        (["+trainer.accelerator=gpu"], "set by the command"),
        (["trainer.devices=0"], "trainer.devices is 0"),
        (["device=cuda:99"], "GPUs are visible"),
        (["model.ego_status=[goal]"], "command, velocity, acceleration"),
        (["model.schedule=linear"], "constant, cosine"),
        (["model=ltf_small", "model.camera=rear"], "view, clip"),
        (["model=ltf_small", "model.shape.backbone=resnet0"], "timm model"),
        (["model=ltf_small", "model.shape.decoder_heads=5"], "decoder_heads"),
        (["model=ltf_small", "model.shape.fusion_heads=5"], "fusion_heads"),
        (["model=ltf_small", "model.shape.view_width=8"], "view_width"),
        (["model=ltf_small", "model.shape.backbone=test_vit"], "narrows a ResNet"),
        (["model=ltf", "model.shape.backbone=test_vit"], "convolutional"),
    ],
)
def test_bad_settings(refusal, town, settings, cause):
    assert cause in refusal("train", f"data={town}", "model=ego_mlp", *QUICK, *settings, "out=run")


def test_a_models_defaults_do_not_replace_what_it_was_trained_with(drivegen, refusal, town):
    order = "model.ego_status=[command,velocity,acceleration]"
    drivegen("train", f"data={town}", "model=ego_mlp", order, "model.learning_rate=0.01", *QUICK, "out=run")
    evaluate = "evaluate", f"data={town}", "checkpoint=run/best.ckpt"
    assert "model.ego_status" in refusal(*evaluate, "model=ego_mlp")
    drivegen(*evaluate, "out=alone")
    torch.save(read_checkpoint("run/best.ckpt").weights, "plain.pt")
    drivegen("evaluate", f"data={town}", "checkpoint=plain.pt", "model=ego_mlp", order, "out=plain")
    assert scores_in("alone") == scores_in("plain")


def test_sigterm_is_no_success(refusal, town, monkeypatch):
    monkeypatch.setenv("FAULT", "term")
    faulty = "model=ego_mlp", "model._target_=tests.faults.Faulty", *QUICK, "trainer.max_epochs=5"
    handler = signal.getsignal(signal.SIGTERM)
    assert "told to stop" in refusal("train", f"data={town}", *faulty, "out=run")
    signal.signal(signal.SIGTERM, handler)
    assert not Path("run/training.json").exists()


def test_a_folder_in_use_is_left_alone(refusal, town):
    Path("busy").mkdir()
    with FileLock("busy/.lock"):
        assert "another run" in refusal("train", f"data={town}", "model=ego_mlp", "out=busy")
    Path("busy/notes.txt").touch()
    assert "already holds files" in refusal("train", f"data={town}", "model=ego_mlp", "out=busy")


def test_weights_go_on_only_under_the_settings_that_they_were_trained_with(drivegen, refusal, town):
    run, status = ("train", f"data={town}", "model=ego_mlp", *QUICK), "model.ego_status=[command,velocity,acceleration]"
    drivegen(*run, status, "out=first")
    assert status in refusal(*run, "checkpoint=first/best.ckpt").replace("'", "")
    assert "Wrote" in drivegen(*run, status, "checkpoint=first/best.ckpt", "out=second")
