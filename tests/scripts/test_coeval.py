import csv
import json
import shutil
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.images import png_bytes
from drivegen.datamodules.seeds import scene_random
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators import behavior_permutation_test
from drivegen.evaluators.coevaluation import Coevaluation, Trial
from drivegen.evaluators.report.coeval import charts_of
from drivegen.models.planners.baselines import ConstantVelocity
from tests.commands import run_command

ALL = [
    "real",
    "wrong_scene",
    "matched",
    "no_boxes",
    "no_map",
    "no_weather",
    "no_time",
    "rain",
    "night",
    "true_rain",
    "true_night",
]


@dataclass(frozen=True)
class Blind(ConstantVelocity):
    def sample(self, observation, samples, temperature, seed):
        noise = [scene_random(seed, token, "test").normal(size=(samples, 1, 3)) for token in observation.tokens]
        return self.plan(observation)[:, None] + torch.tensor(np.array(noise))


BLIND = "planner=null", "model=constant_velocity", f"model._target_={__name__}.Blind", "fvd=false"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "<script>"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        run_command("demo", "scenes=5", "logger=wandb", "logger.offline=true", f"out={folder}")
    return folder


@pytest.fixture(scope="module")
def few(demo):
    return next(demo.glob("steps/town-*"))


def test_the_table_has_every_variant_and_is_the_mean_of_the_scenes(demo):
    table, scenes = rows_of(demo / "coeval.csv"), rows_of(demo / "scenes.csv")
    assert [row["variant"] for row in table] == ALL
    for row in table:
        own = [each for each in scenes if each["variant"] == row["variant"]]
        assert float(row["bpt"]) == pytest.approx(np.mean([float(each["p_value"]) >= 0.05 for each in own]))
        for name in "ade_5s", "pdms":
            assert float(row[name]) == pytest.approx(np.mean([float(each[name]) for each in own]))
        assert all(
            float(row[f"{name}_low"]) <= float(row[name]) <= float(row[f"{name}_high"])
            for name in ("fvd", "ade_5s", "bpt")
        )
        assert (row["fvd_features"], row["scenes"]) == ("town_probe", "5")
    by_name = {row["variant"]: row for row in table}
    assert float(by_name["wrong_scene"]["bpt"]) < float(by_name["real"]["bpt"])
    assert float(by_name["real"]["fvd"]) < 1e-6 < float(by_name["matched"]["fvd"]) < float(by_name["night"]["fvd"])


def test_every_set_has_its_own_seed_and_is_tested_against_the_reference(demo):
    results = {path.name.split("-")[1]: path for path in demo.glob("steps/plans-*")}
    assert len({json.loads((path / "summary.json").read_text())["config"]["seed"] for path in results.values()}) == 12
    sets = [np.load(results[name] / "plans.npz")["samples"][..., :2] for name in ("reference", "night")]
    recorded = [float(row["p_value"]) for row in rows_of(demo / "scenes.csv") if row["variant"] == "night"]
    assert behavior_permutation_test(*sets).p_values.tolist() == pytest.approx(recorded)


def test_true_skies_show_the_same_scenes_and_the_floor_other_ones(demo, few):
    real, night, wrong = (
        Samples(Dataset(path), ["clip", "conditions"])
        for path in (few, *(next(demo.glob(f"steps/video-{name}-*")) for name in ("true_night", "wrong_scene")))
    )
    assert night.dataset.manifest.seals["logs"] == real.dataset.manifest.seals["logs"]
    assert np.degrees(night[0].conditions.sun_elevation) == pytest.approx(-30)
    assert np.abs(wrong[0].clip.video.astype(int) - real[2].clip.video).mean() < 1
    np.testing.assert_array_equal(wrong[0].ego.velocity, real[0].ego.velocity)


def test_the_report_plays_offline_and_names_stay_text(demo, open_page):
    page = open_page(demo / "report.html")
    assert (page.locator("h1").inner_text(), page.locator("script").count()) == ("<script>", 0)
    assert "FVD (town_probe), 5 clips" in page.locator("#variants").inner_text()
    assert page.locator("#drops tr").count() == 3
    assert page.locator("img").evaluate_all("images => images.every(image => image.naturalWidth > 0)")
    for video in page.locator("video").first, page.locator("article video").last:
        video.scroll_into_view_if_needed()
        assert video.evaluate("video => new Promise(done => video.ontimeupdate = () => done(video.videoWidth))") == 256


def test_wandb_gets_the_table_the_charts_the_videos_and_the_page(demo):
    assert {path.suffix for path in demo.glob("wandb/*/files/media/**/*.*")} == {".json", ".png", ".webm", ".html"}


def test_a_blind_planner_is_told_that_the_test_says_nothing(drivegen, town, tmp_path):
    assert "BPT tells nothing" in drivegen("coeval", f"data={town}", *BLIND, "variants=[real,wrong_scene]", "out=a")
    assert "BPT tells nothing" in (tmp_path / "a/report.html").read_text()


def test_finished_steps_are_reused_and_no_result_is_lost(drivegen, refusal, few, tmp_path, monkeypatch, capsys):
    command = "coeval", f"data={few}", *BLIND, "out=a"
    drivegen(*command, "variants=[wrong_scene]")
    before = rows_of(tmp_path / "a/coeval.csv")
    monkeypatch.setattr("drivegen.scripts.generate.run", lambda _: pytest.fail("it generated again"))
    drivegen(*command, "variants=[real,wrong_scene]")
    assert rows_of(tmp_path / "a/coeval.csv")[1:] == before
    assert "would be lost" in refusal(*command, "variants=[real]")
    assert "another samples" in refusal(*command, "variants=[real,wrong_scene]", "samples=12")
    shutil.copytree(few, "moved")
    drivegen("coeval", "data=moved", *BLIND, "variants=[wrong_scene]", "samples=12", "cache=a/steps", "out=b")


def test_an_edited_planner_runs_again(drivegen, few, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    for speed in 1, 9:
        plan = f"lambda self, seen: numpy.full((len(seen.tokens), 10, 3), {speed}.0)"
        (tmp_path / "edited.py").write_text(f"import numpy\nclass Mine:\n    plan = {plan}\n")
        sys.modules.pop("edited", None)
        own = "planner=null", "+model={_target_:edited.Mine}", "samples=0", "fvd=false", "variants=[real]"
        drivegen("coeval", f"data={few}", *own, "sweep=null", "cache=steps", f"out={speed}")
    assert rows_of(tmp_path / "1/coeval.csv")[0]["ade_5s"] != rows_of(tmp_path / "9/coeval.csv")[0]["ade_5s"]


def test_another_generators_clips_get_a_row(drivegen, refusal, few, tmp_path):
    samples, folder = Samples(Dataset(few), ["clip"]), tmp_path / "=theirs"
    folder.mkdir()
    for number, token in enumerate(samples.dataset.tokens):
        frames = np.moveaxis(samples[number].clip.video, 1, -1).repeat(2, axis=2)
        if number:
            (folder / f"{token.upper()}.WEBM").write_bytes(webm_bytes(frames))
            continue
        (folder / token).mkdir()
        for index, frame in enumerate(frames):
            (folder / token / f"{index}.png").write_bytes(png_bytes(frame))
    drivegen("coeval", f"data={few}", "variants=[real]", f"videos={folder}", "out=a")
    real, theirs = rows_of(tmp_path / "a/coeval.csv")
    assert theirs["variant"] == "'=theirs"
    assert float(theirs["ade_5s"]) == pytest.approx(float(real["ade_5s"]), abs=1)
    made = Samples(Dataset(next(tmp_path.glob("a/steps/video-*"))), ["clip"])
    assert all(np.abs(made[row].clip.video.astype(int) - samples[row].clip.video).mean() < 4 for row in range(5))

    (folder / samples.dataset.tokens[0] / "16.png").unlink()
    assert "has 16 frames" in refusal("generate", f"data={few}", f"videos={folder}")
    shutil.rmtree(folder / samples.dataset.tokens[0])
    assert "no clip for 1 of 5" in refusal("coeval", f"data={few}", f"videos={folder}")


def test_a_sweep_adds_a_generated_and_a_true_variant_for_each_sky(drivegen, few, tmp_path):
    sweep = "sweep.sun_elevation_deg=[-6]", "sweep.weather=[rain]", "generate.steps=1", "samples=0"
    drivegen("coeval", f"data={few}", *BLIND, "variants=[real]", *sweep, "out=a")
    rows = rows_of(tmp_path / "a/scenes.csv")
    assert {"real", "matched"} < {row["variant"] for row in rows}
    swept = [row for row in rows if row["variant"] not in ("real", "matched")]
    assert {
        (row["variant"], row["weather"], round(float(row["sun_elevation_deg"])), row["p_value"]) for row in swept
    } == {
        ("rain_sun-6", "rain", -6, ""),
        ("true_rain_sun-6", "rain", -6, ""),
    }


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["variants=[snow]"], "no variant 'snow'"),
        (["samples=3"], "from 4"),
        (["planner=null", "model=human"], "no samples"),
        (["planner=null", "model=ltf_small"], "model.camera=clip"),
        (["planner=town_generator"], "not a planner"),
        (["generator=town_emma"], "holds a EMMA"),
        (["sweep.weather=[rain]"], "sweep.sun_elevation_deg"),
        (["videos=absent"], "not a folder"),
    ],
)
def test_bad_settings_are_refused_before_any_work(refusal, few, tmp_path, settings, cause):
    assert cause in refusal("coeval", f"data={few}", *settings, "out=a")
    assert not (tmp_path / "a/steps").exists()


def test_repair_trains_a_control_for_as_many_steps(drivegen, refusal, few, tmp_path):
    small = "town.train_scenes=4", "town.test_scenes=2", "steps=2", "tuning.steps=3", "batch_size=2", "generate.steps=1"
    drivegen("repair", *small, "out=a")
    runs = {path.name.split("-")[1]: path for path in tmp_path.glob("a/steps/planner-*")}
    assert {name: json.loads((path / "training.json").read_text())["steps"] for name, path in runs.items()} == {
        "clear_day": 2,
        "control": 3,
        "repaired": 3,
    }
    assert [
        "video-train-night" in (path / "config.yaml").read_text() for path in (runs["control"], runs["repaired"])
    ] == [False, True]
    made = [Dataset(next(tmp_path.glob(f"a/steps/video-{name}-night-*"))) for name in ("train", "test")]
    assert [each.manifest.config["generated"]["refine"] for each in made] == [False, True]
    day, _, night = rows_of(tmp_path / "a/repair.csv")
    assert float(night["gain"]) == pytest.approx(float(night["repaired"]) - float(night["control"]))
    assert float(night["true_drop"]) == pytest.approx(float(day["clear_day"]) - float(night["clear_day"]))
    assert "shares the drive" in refusal(
        "repair", f"data='{few}'", *(f"tests.{sky}='{few}'" for sky in ("day", "rain", "night"))
    )


def test_a_video_without_poses_or_a_map_gets_a_report(drivegen, refusal, shared):
    drivegen("prepare", "source=drive", f"source.root={shared}/drives/kitti-0001", "source.every_s=5", "out=data")
    command = "coeval", "data=data", "fvd=false", "generate.steps=1"
    assert "no_map is the same video" in drivegen(*command, "variants=[matched,no_map]", "out=a")
    assert "named real" in refusal(*command, "variants=[matched]", "videos=clips/real", "out=b")


def test_the_sky_chart_goes_by_how_a_video_was_made_and_not_by_its_name(demo):
    def trial(video, plans):
        return Trial(Dataset(next(demo.glob(f"steps/{video}-*"))), next(demo.glob(f"steps/plans-{plans}-*")), None)

    def titles(name, variant):
        study = Coevaluation(trial("town", "reference"), {name: trial(f"video-{variant}", variant)}, None)
        return [axes.get_title() for axes in charts_of(study)["skies"].axes]

    assert titles("true_cfg", "rain") == titles("no_cfg", "rain") == ["Real video", "Generated video"]
    assert titles("mine", "no_boxes") == titles("mine", "true_rain") == ["Real video"]
