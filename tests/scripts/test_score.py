"""`score` and `evaluate`, as typed."""

import csv
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from drivegen.evaluators.versions import V1
from tests.support import Street, files_in, prepare_from, straight


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def rows(path):
    with Path(path).open() as file:
        return {row["token"]: row for row in csv.DictReader(file)}


@pytest.fixture
def street(tmp_path):
    prepare_from(Street(), tmp_path / "street")
    np.savez(tmp_path / "plans.npz", tokens=["s"], plans=[straight(10)])
    return "score", "data=street", "out=result"


def test_a_submission_gives_the_published_means(drivegen, openscene, shared):
    printed = drivegen("score", f"data={openscene}", f"plans={shared}/navsim/submission.pkl", "out=result")
    result = summary("result")
    assert [seed["score"] for seed in result["seeds"]] == pytest.approx([0.820654, 0.583616, 0.487819], abs=1e-6)
    assert result["score"] == pytest.approx(0.630696, abs=1e-6)
    assert result["interval"]["score"][0] < result["score"] < result["interval"]["score"][1]
    assert (result["scenes"], result["drives"], result["invalid"], result["subset"]) == (332, 26, 0, False)
    assert "0.820654" in printed
    assert np.mean([float(row["score"]) for row in rows("result/scores_seed1.csv").values()]) == pytest.approx(
        0.583616, abs=1e-6
    )


def test_a_sweep_of_baselines_gives_the_devkits_rows(drivegen, openscene, recorded):
    drivegen("evaluate", "-m", f"data={openscene}", "model=human,constant_velocity,pdm_closed", "out=sweep")
    for job in 0, 1:
        found = rows(f"sweep/{job}/scores.csv")
        assert list(found[recorded["tokens"][0]]) == ["token", "valid", *V1.columns]
        scores = [[float(found[token][name]) for name in V1.columns] for token in recorded["tokens"]]
        np.testing.assert_allclose(scores, recorded["scores"][:, job], atol=1e-4)
    assert np.load("sweep/2/plans.npz")["plans"].shape == (332, 8, 3)
    drivegen("score", f"data={openscene}", "plans=sweep/2/plans.npz", "out=again")
    assert rows("again/scores.csv") == rows("sweep/2/scores.csv")


def test_missing_plans_need_subset_and_nan_stays_in_the_mean(drivegen, refusal, openscene, recorded):
    plans = recorded["plans"][:10, 0].copy()
    plans[0, 2, 1] = np.nan
    np.savez("plans.npz", tokens=recorded["tokens"][:10], plans=plans)
    command = "score", f"data={openscene}", "plans=plans.npz", "out=result"
    assert "missing for 322 of 332 scenes" in refusal(*command)
    assert "true or false" in refusal(*command, "subset=no")
    assert not Path("result").exists()
    assert "a subset: 10 of the dataset's 332" in drivegen(*command, "subset=true")
    result = summary("result")
    assert (result["scenes"], result["subset"], result["invalid"]) == (10, True, 1)
    assert result["score"] == pytest.approx(recorded["scores"][1:10, 0, 6].sum() / 10, abs=1e-6)
    assert rows("result/scores.csv")[recorded["tokens"][0]]["valid"] == "False"


@pytest.mark.parametrize("count", [16, 8])
def test_a_submission_at_another_rate_or_of_under_4_s(drivegen, street, monkeypatch, count):
    from drivegen.evaluators.plans import SAMPLING, TRAJECTORY

    def made_by_the_devkit(dotted, **fields):
        module, _, name = dotted.rpartition(".")
        kind = type(name, (), {"__module__": module})
        for part in module.split(".")[0], module:
            monkeypatch.setitem(sys.modules, part, type(sys)(part))
        setattr(sys.modules[module], name, kind)
        value = kind()
        vars(value).update(fields)
        return value

    poses = np.arange(1, count + 1)[:, None] * [2.5, 0, 0]
    plan = made_by_the_devkit(
        TRAJECTORY, poses=poses, trajectory_sampling=made_by_the_devkit(SAMPLING, interval_length=0.25)
    )
    Path("submission.pkl").write_bytes(pickle.dumps({"predictions": [{"s": plan}]}))
    assert ("1 trajectories end before 4 s" in drivegen(*street, "plans=submission.pkl")) == (count == 8)
    assert (summary("result")["score"] == pytest.approx(1)) == (count == 16)


@dataclass(frozen=True)
class Runaway:
    def plan(self, observation):
        return np.full((1, 8, 3), 1e7)


def test_a_value_beyond_the_limit_is_invalid_and_is_not_called_nan(drivegen, street):
    printed = drivegen("evaluate", "data=street", f"+model._target_={__name__}.Runaway", "out=result")
    assert "1 invalid plans (NaN, or a value beyond 1e6)" in printed
    assert rows("result/scores.csv")["s"]["valid"] == "False"


def test_a_result_is_never_overwritten(drivegen, refusal, street):
    drivegen(*street, "plans=plans.npz")
    before = files_in(Path("result"))
    assert "never overwritten" in refusal(*street, "plans=plans.npz")
    assert files_in(Path("result")) == before


def test_a_scene_without_a_future_is_not_scored_even_as_a_subset(refusal, street):
    prepare_from(Street(frames=13), Path("short"))
    for subset in "true", "false":
        assert "1 of 1 scenes cannot be scored" in refusal("score", "data=short", "plans=plans.npz", f"subset={subset}")


@pytest.mark.parametrize("name", ["plans (1).npz", "pläne.NPZ", "epoch=3.npz"])
def test_files_as_users_name_them(drivegen, street, name):
    Path("plans.npz").rename(name)
    drivegen(*street[:2], f"plans={name}", "out=007")
    assert summary("007")["scenes"] == 1


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"tokens": ["s"], "plans": np.zeros((1, 8, 2))}, "shape [1, 8, 2]"),
        ({"tokens": ["s"], "poses": np.zeros((1, 8, 3))}, "no array named 'plans'"),
        ({"tokens": [1.0], "plans": np.zeros((1, 8, 3))}, "not a list of text"),
        ({"tokens": np.array(["s"], object), "plans": np.zeros((1, 8, 3))}, "Object arrays"),
        ({"tokens": ["s", "s"], "plans": np.zeros((2, 8, 3))}, "more than once"),
        ({"tokens": ["t"], "plans": np.zeros((1, 8, 3))}, "right dataset"),
        ({"tokens": ["s"], "plans": np.zeros((1, 8, 3)), "format_version": 9}, "Upgrade"),
    ],
)
def test_bad_plans(refusal, street, arrays, cause):
    np.savez("bad.npz", **arrays)
    message = refusal(*street, "plans=bad.npz")
    assert "bad.npz" in message
    assert cause in message


@pytest.mark.parametrize("name", ["cut.npz", "cut.pkl", "cut.csv"])
def test_cut_and_foreign_files(refusal, street, name):
    Path(name).write_bytes(Path("plans.npz").read_bytes()[:300])
    assert name in refusal(*street, f"plans={name}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scroe"], "no command 'scroe'"),
        (["score"], "data=, plans= must be given"),
        (["score", "plan=a"], "'plan'"),
        (["score", "--plans"], "no option --plans"),
        (["score", "plans"], "key=value"),
        (["score", "data=nowhere", "plans=plans.npz"], "not a dataset"),
        (["score", "data=street", "plans=nowhere.npz"], "nowhere.npz: there is no such file"),
        (["score", "data=street", "plans=plans.npz", "device=gpu"], "cpu, cuda"),
        (["score", "data=street", "plans=plans.npz", "device=cuda:99"], "GPUs are visible"),
        (["score", "data=street", "plans=plans.npz", "threads=0"], "whole number"),
        (["score", "data=street", "plans=plans.npz", "out=plans.npz/below"], "Not a directory"),
        (["prepare", "source=town", "device=gpu"], "cpu, cuda"),
        (["evaluate", "data=street", "model=humane"], "human"),
    ],
)
def test_bad_command_lines(refusal, street, arguments, cause):
    assert cause in refusal(*arguments)


def test_the_installed_command(tmp_path):
    command = Path(sys.executable).with_name("drivegen")
    assert "source.filter" in subprocess.check_output([command, "prepare", "--help"], text=True)
    failed = subprocess.run([command, "score", "data=a", "plans=b"], capture_output=True, text=True, cwd=tmp_path)
    assert (failed.returncode, failed.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
