import csv
import json

import numpy as np
import pytest
from scipy import stats

from drivegen.evaluators.alignment import Alignment
from tests.commands import run_command

SMALL = (
    *("closed_loop.duration_s=6", "sweep.duration_s=[3]", "sweep.rate_hz=[2]", "sweep.horizon_s=[2]"),
    *("rule_based.idm.grid.headway_s=[1.5]", "rule_based.pdm_closed=null", "learned.without_status=null"),
    *("learned.with_status.width=[32]", "learned.with_status.data_share=[1]", "learned.with_status.steps=[2,30,300]"),
)


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("align")
    run_command(
        "prepare",
        "source=town",
        "source.scenes=32",
        "source.seed=8",
        "clips=false",
        "workers=1",
        f"out={folder / 'train'}",
    )
    run_command("align", f"data={town}", f"train_data={folder / 'train'}", *SMALL, f"out={folder / 'study'}")
    return folder / "study"


def test_correlations_are_scipys_on_the_planners_means(study):
    planners, table = rows_of(study / "planners.csv"), rows_of(study / "alignment.csv")
    assert (len(planners), len(table)) == (7 + 5 + 3, 2 * 4)
    for row in table:
        members = [each for each in planners if row["family"] in ("all", each["family"])]
        x, y = ([float(each[name]) for each in members] for name in (row["metric"], "cls"))
        assert float(row["spearman"]) == pytest.approx(stats.spearmanr(x, y).statistic)
        assert float(row["pearson"]) == pytest.approx(stats.pearsonr(x, y).statistic, abs=1e-6)


def test_a_planners_three_scores_are_those_of_evaluate(study, drivegen, town, tmp_path):
    (row,) = [each for each in rows_of(study / "planners.csv") if each["planner"] == "constant acceleration_mps2=-0.5"]
    planner = f"data={town}", "model=constant_velocity", "model.acceleration_mps2=-0.5", "model.poses=10"
    loop = "metric=cls", "metric.duration_s=6"
    ways = {"pdms": (), "ols": ("metric=ols", loop[1]), "cls": loop, "rate_hz=2": (*loop, "metric.rate_hz=2")}
    ways |= {"duration_s=3": (loop[0], "metric.duration_s=3"), "traffic=reactive": (*loop, "metric.traffic=reactive")}
    for number, (name, settings) in enumerate(ways.items()):
        drivegen("evaluate", *planner, *settings, f"out=r{number}")
        assert json.loads((tmp_path / f"r{number}/summary.json").read_text())["score"] == pytest.approx(
            float(row[name])
        )


def test_learned_planners_learn(study):
    first, _, last = (float(row["pdms"]) for row in rows_of(study / "planners.csv") if row["family"] == "with_status")
    assert last > first + 0.2


def test_the_report_has_its_figures(study, open_page):
    assert (
        open_page(study / "report.html")
        .locator("img")
        .evaluate_all("images => images.map(each => each.naturalWidth > 0)")
        == [True] * 3
    )


def test_training_on_the_scored_drives_is_refused(refusal, town):
    assert "shares the drive" in refusal("align", f"data={town}", f"train_data={town}", *SMALL)


def test_a_checkpoint_joins_as_a_family_of_its_own(drivegen, town, tmp_path):
    drivegen("train", f"data={town}", "model=ego_mlp", "trainer.max_steps=1", "datamodule.batch_size=4", "out=mlp")
    drivegen(
        "align",
        f"data={town}",
        *SMALL[:1],
        "sweep=null",
        "learned=null",
        "rule_based.idm=null",
        "rule_based.pdm_closed=null",
        "checkpoint=mlp/best.ckpt",
        "out=a",
    )
    assert rows_of(tmp_path / "a/planners.csv")[0]["family"] == "checkpoints"
    assert "OLS is of 3 s" in (tmp_path / "a/report.html").read_text()


def test_an_interval_narrows_with_more_planners_and_alike_ones_have_no_correlation():
    def correlation(planners, spread):
        random = np.random.default_rng(0)
        skill = spread * random.normal(size=(planners, 1))
        scores = {
            name: skill + spread * random.normal(size=(planners, 1)) + np.zeros(8) for name in ("pdms", "ols", "cls")
        }
        return Alignment([""] * planners, np.array(["a"] * planners), scores, np.arange(8)).correlations[0].pearson

    few, many = correlation(20, 1), correlation(500, 1)
    assert many.low < 0.5 < many.high
    assert many.high - many.low < (few.high - few.low) / 3
    assert np.isnan(correlation(20, 0).mean)
