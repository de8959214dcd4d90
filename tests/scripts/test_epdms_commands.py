"""`metric=epdms`, as typed."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def answers(shared):
    return dict(np.load(shared / "expected" / "epdms_v2.npz"))


def scores_in(path, answers):
    with Path(path).open() as file:
        rows = {row["token"]: row for row in csv.DictReader(file)}
    assert list(rows[answers["tokens"][0]]) == ["token", "valid", *answers["columns"]]
    assert "nan" not in Path(path).read_text()
    return [[float(rows[token][name] or "nan") for name in answers["columns"]] for token in answers["tokens"]]


def test_each_seed_of_a_file_is_a_run(drivegen, openscene, recorded, answers):
    np.savez("plans.npz", tokens=recorded["tokens"], plans=recorded["plans"][:, answers["plan_indices"][2:4]])
    printed = drivegen("score", f"data={openscene}", "plans=plans.npz", "metric=epdms", "out=result")
    for seed in 0, 1:
        found = scores_in(f"result/scores_seed{seed}.csv", answers)
        np.testing.assert_allclose(found, answers["scores"][:, 2 + seed], atol=1e-4)
    summary = json.loads(Path("result/summary.json").read_text())
    assert (summary["metric"], summary["metric_version"]) == ("epdms", "2.2")
    means = np.nanmean(answers["scores"][:, 2:4], axis=(0, 1))
    assert [summary[name] for name in answers["columns"]] == pytest.approx(means, abs=1e-5)
    low, high = summary["interval"]["two_frame_extended_comfort"]
    assert low < means[8] < high
    assert "EPDMS v2.2 on 332 scenes" in printed
    assert f"{np.isnan(answers['scores'][:, 0, 8]).sum()} scenes have no plan for the frame before" in printed


def test_evaluate_joins_its_batches_and_compares_with_the_devkit_but_not_with_v1(drivegen, refusal, openscene, answers):
    command = "evaluate", f"data={openscene}", "model=human", "batch_size=7"
    drivegen(*command, "metric=epdms", "out=v2")
    np.testing.assert_allclose(scores_in("v2/scores.csv", answers), answers["scores"][:, 0], atol=1e-4)

    with Path("devkit.csv").open("w") as file:
        cells = np.where(np.isnan(answers["scores"][:, 0]), "", answers["scores"][:, 0].astype(str))
        rows = [[token, True, *row] for token, row in zip(answers["tokens"], cells, strict=True)]
        csv.writer(file).writerows([["token", "valid", *answers["columns"]], *rows])
    assert "is taken as EPDMS v2.2" in drivegen("compare", "results=[v2,devkit.csv]", "out=table")
    difference = json.loads(Path("table/comparison.json").read_text())["groups"]["devkit"]["difference"]["mean"]
    assert list(difference.values()) == pytest.approx([0] * 10, abs=1e-5)

    drivegen(*command, "out=v1")
    assert "holds PDMS v1.1, and v2 holds EPDMS v2.2" in refusal("compare", "results=[v2,v1]")


def test_scenes_that_are_seconds_apart_have_no_two_frame_comfort(drivegen, town):
    assert "none" in drivegen("evaluate", f"data={town}", "model=constant_velocity", "metric=epdms", "out=result")
    summary = json.loads(Path("result/summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["two_frame_extended_comfort"] is summary["interval"]["two_frame_extended_comfort"] is None
    drivegen("compare", "results=result", "out=table")


@pytest.mark.parametrize("command", [("score", "plans=a.npz"), ("evaluate", "model=human"), ("label",), ("filter",)])
def test_a_measure_is_no_metric(refusal, town, command):
    assert "pdms or epdms" in refusal(*command, f"data={town}", "metric=displacement")
