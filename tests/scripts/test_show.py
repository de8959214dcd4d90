import csv

import pytest

from drivegen.evaluators import PDMScorer


def test_the_worst_scenes_come_first_and_their_clips_play(drivegen, town, tmp_path, open_page):
    drivegen("evaluate", f"data={town}", "model=constant_velocity", "out=<script>")
    drivegen("show", f"data={town}", "results=<script>", "scenes=5", "out=page")
    page = open_page(tmp_path / "page/index.html")
    with (tmp_path / "<script>/scores.csv").open() as file:
        worst = sorted(csv.DictReader(file), key=lambda row: float(row["score"]))[:5]
    assert page.locator("h1").inner_text() == "<script>"
    for card, row in zip(page.locator("article").all(), worst, strict=True):
        assert card.get_attribute("id") == row["token"]
        assert ("Left the road" in card.inner_text()) == (float(row["drivable_area_compliance"]) == 0)
        assert ("Hit " in card.inner_text()) == (float(row["no_at_fault_collisions"]) < 1)
    assert (
        page.locator("video").first.evaluate(
            "video => new Promise(done => video.ontimeupdate = () => done(video.videoWidth))"
        )
        == 384
    )


def test_scenes_without_clips_and_a_scored_submission(drivegen, openscene, shared, tmp_path):
    drivegen("score", f"data={openscene}", f"plans={shared / 'navsim/submission.pkl'}", "out=result")
    drivegen("show", f"data={openscene}", "results=result", "scenes=12", "out=page")
    page = (tmp_path / "page/index.html").read_text()
    assert (page.count("<img"), page.count("<video")) == (12, 0)
    assert "Hit " in page


@pytest.mark.parametrize(
    ("setting", "cause"), [("results=nowhere", "as a result"), ("tokens=[a]", "no scene"), ("scenes=9999", "1 to 500")]
)
def test_bad_settings(refusal, town, setting, cause):
    assert cause in refusal("show", f"data={town}", setting)


def test_a_rollout_plays_with_what_the_car_hit(drivegen, town, tmp_path, open_page):
    drivegen("evaluate", f"data={town}", "model=constant_velocity", "metric=cls", "metric.duration_s=4", "out=loop")
    with (tmp_path / "loop/scores.csv").open() as file:
        crash = next(row["token"] for row in csv.DictReader(file) if float(row["no_at_fault_collisions"]) < 1)
    drivegen("show", f"data={town}", "results=loop", f"tokens=[{crash}]", "out=page")
    page = open_page(tmp_path / "page/index.html")
    assert "Hit " in page.locator("article").inner_text()
    assert (
        page.locator("video").last.evaluate(
            "video => new Promise(done => video.ontimeupdate = () => done(video.duration))"
        )
        >= 4
    )


def test_faults_are_told_by_the_rules_of_the_results_version(drivegen, town, monkeypatch):
    drivegen("evaluate", f"data={town}", "model=constant_velocity", "metric=epdms", "out=result")
    explain, versions = PDMScorer.explain, []
    monkeypatch.setattr(
        PDMScorer, "explain", lambda self, *each: versions.append(self.metric.name) or explain(self, *each)
    )
    drivegen("show", f"data={town}", "results=result", "scenes=1", "out=page")
    assert versions == ["epdms"]
