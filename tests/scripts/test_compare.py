import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from markdown_it import MarkdownIt
from omegaconf import OmegaConf
from scipy import stats

GATES = ["no_at_fault_collisions", "drivable_area_compliance"]
COMMON = [*GATES, "ego_progress", "time_to_collision_within_bound"]
V1 = [*COMMON, "comfort", "driving_direction_compliance", "score"]
V2_ONLY = ["traffic_light_compliance", "lane_keeping", "history_comfort", "two_frame_extended_comfort"]
V2 = [*COMMON, "driving_direction_compliance", *V2_ONLY, "score"]
TOKENS = ["7186e23637965344", "007", "c", "d"]


def write_rows(path, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def devkit_file(path, scores, columns=V1, tokens=TOKENS):
    """Every column holds the score."""
    rows = [
        [number, token, True, *[score] * len(columns)]
        for number, (token, score) in enumerate(zip(tokens, scores, strict=True))
    ]
    write_rows(path, [["", "token", "valid", *columns], *rows])


def result(folder, scores=(1, 1, 0, 0), config=None, drives="xxyy", **summary):
    Path(folder).mkdir(parents=True)
    devkit_file(f"{folder}/scores.csv", scores)
    write_rows(f"{folder}/drives.csv", [("token", "drive"), *zip(TOKENS, drives, strict=True)])
    usual = {"format": "drivegen-results", "format_version": 1, "metric": "pdms", "metric_version": "1.1"}
    usual |= {"seeds": [dict.fromkeys(V1, sum(scores) / len(scores))], "scenes": 4, "notes": [], "config": config}
    Path(folder, "summary.json").write_text(json.dumps(usual | summary))


def training(name, seed, **model):
    return {"model": {"name": name, **model}, "seed": seed, "data": "town", "out": f"{name}{seed}", "threads": seed + 1}


@pytest.fixture
def compared(drivegen):
    def run(*arguments):
        out = f"out{len(list(Path().glob('out*')))}"
        printed = drivegen("compare", *arguments, f"out={out}")
        return json.loads(Path(out, "comparison.json").read_text()) | {"printed": printed}

    return run


def seed_counts(summary):
    return {name: len(group["seeds"]) for name, group in summary["groups"].items()}


def test_an_invalid_devkit_row_scores_zero_and_the_devkits_mean_is_shown(compared, shared):
    summary = compared(f"results={shared / 'navsim' / 'navtest_scores_onevl.csv'}")
    group, published = summary["groups"]["navtest_scores_onevl"], 0.8884219545751539
    assert (summary["scenes"], summary["intervals_over"]) == (12146, "scenes")
    assert group["runs"][0]["devkit_mean"] == pytest.approx(published, abs=1e-12)
    assert group["mean"]["score"] == pytest.approx(published * 12145 / 12146, abs=1e-12)
    for text in summary["printed"], Path("out0/table.md").read_text(), Path("out0/table.tex").read_text():
        assert all(words in text for words in ("0.8883", "gives 0.8884", "intervals are over scenes"))


def test_a_scored_submission_against_the_devkits_answers(compared, drivegen, shared, openscene, recorded):
    drivegen("score", f"data={openscene}", f"plans={shared / 'navsim' / 'submission.pkl'}", "out=ours")
    scores, tokens = recorded["scores"], recorded["tokens"]
    rows = [[token, True, *row] for token, row in zip(tokens, scores[:, 0], strict=True)]
    write_rows("human.csv", [["token", "valid", *V1], *rows[::-1]])
    summary = compared("results=[human.csv,ours]")
    group, seeds = summary["groups"]["submission"], [0.820654, 0.583616, 0.487819]
    assert group["mean"]["score"] == pytest.approx(np.mean(seeds), abs=1e-5)
    assert group["deviation"]["score"] == pytest.approx(stats.tstd(seeds), abs=1e-5)

    change = scores[:, [0, 1, 5], -1].mean(axis=1) - scores[:, 0, -1]
    drives = dict(csv.reader(Path("ours/drives.csv").read_text().splitlines()))
    drive = np.unique([drives[token] for token in tokens], return_inverse=True)[1]
    totals = np.bincount(drive, change), np.bincount(drive)
    expected = stats.bootstrap(
        totals, lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis), paired=True, method="percentile", rng=1
    )
    assert group["difference"]["mean"]["score"] == pytest.approx(change.mean(), abs=1e-5)
    assert group["difference"]["interval"]["score"] == pytest.approx(expected.confidence_interval, abs=0.01)

    by_dataset = compared("results=human.csv", f"data={openscene}")
    intervals = [each["groups"]["human"]["interval"]["score"] for each in (by_dataset, summary)]
    assert intervals[0] == pytest.approx(intervals[1])


def test_differences_are_paired_and_the_largest_changes_come_first(compared):
    result("a", [0.9, 0.7, 0.1, 0.1])
    result("b", [1.0, 0.8, 0.2, 0.2])
    result("c", [0.0, 0.7, 0.3, 0.1])
    groups = compared("results=[a,b,c]")["groups"]
    assert groups["a"]["interval"]["score"] == pytest.approx([0.1, 0.8])
    assert groups["b"]["difference"]["interval"]["score"] == pytest.approx([0.1, 0.1])
    assert (groups["c"]["difference"]["better"], groups["c"]["difference"]["worse"]) == (1, 1)
    rows = csv.reader(Path("out0/changes.csv").read_text().splitlines(), quoting=csv.QUOTE_NONNUMERIC)
    assert [row[1:5] for row in rows if row[0] == "c"] == [[TOKENS[0], "x", 0.9, 0.0], ["c", "y", 0.1, 0.3]]
    assert compared("results=[a,b]", "baseline=b")["groups"]["a"]["difference"]["mean"]["score"] == pytest.approx(-0.1)


def test_a_sweep_is_grouped_by_seed_and_a_failed_job_is_named(compared):
    for job, (name, seed) in enumerate([("ltf", 0), ("ltf", 1), ("ego_mlp", 0), ("ego_mlp", 1)], 8):
        result(f"S/{job}", [job / 20] * 4, training(name, seed))
    Path("S/12/.unfinished").mkdir(parents=True)
    summary = compared("results=[S,S/8]", "baseline=S/11")
    assert list(seed_counts(summary).items()) == [("ltf", 2), ("ego_mlp", 2)]
    assert summary["baseline"] == "ego_mlp"
    assert "0.4250 ± 0.0354" in summary["printed"]
    assert "S/12 has no finished result" in summary["printed"]
    assert seed_counts(compared("results={mine:[S/8,S/10],all:S}")) == {"mine": 2, "all": 4}


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([training("ltf", 0, view=60), training("ltf", 1, view=140)], {"ltf view=60": 1, "ltf view=140": 1}),
        (
            [training("ltf", 0, **{"a": 1, "b": 1, "c": 1} | change) for change in ({}, {"a": 0}, {"b": 0}, {"c": 0})],
            {"ltf": 1, "ltf a=0": 1, "ltf b=0": 1, "ltf c=0": 1},
        ),
        ([training("ltf", 0)] * 2, {"ltf (S/0)": 1, "ltf (S/1)": 1}),
        ([{"checkpoint": f"{seed}/best.ckpt", "trained": training("ltf", seed)} for seed in (0, 1)], {"ltf": 2}),
        (
            [{"data": data, "trained": training("ltf", seed)} for seed, data in enumerate(["d/dry", "d/rain"])],
            {"ltf data=dry": 1, "ltf data=rain": 1},
        ),
        ([{"checkpoint": "a.ckpt", "seed": 0}, {"checkpoint": "b.ckpt", "seed": 1}], {"a": 1, "b": 1}),
        ([{"seed": seed, "trained": training("ltf", 0)} for seed in (0, 1)], {"ltf (S/0)": 1, "ltf (S/1)": 1}),
        ([{"trained": [training("ltf", 0), training("ltf", 1)]}, {"trained": training("ltf", 2)}], {"ltf": 2}),
        (
            [{"trained": [training("ltf", 0), training("mlp", 1)]}, {"trained": training("ltf", 2)}],
            {"S/0": 1, "ltf": 1},
        ),
        ([{"plans": "a/plans.npz"}, {"plans": "b/plans.npz"}], {"a/plans": 1, "b/plans": 1}),
        ([{"plans": "plans.npz"}] * 2, {"plans (S/0)": 1, "plans (S/1)": 1}),
        ([None, None], {"S/0": 1, "S/1": 1}),
    ],
)
def test_only_seeds_of_one_thing_are_merged(compared, configs, expected):
    for job, config in enumerate(configs):
        result(f"S/{job}", config=config)
    assert seed_counts(compared("results=S")) == expected


def test_groups_are_named_as_model_names_them(compared):
    choices = {"ltf_small": [], "transfuser": [], "transfuser bev_weight=0": ["model.bev_weight=0"], "ego_mlp": []}
    with initialize_config_module("drivegen.conf"):
        for job, (name, changes) in enumerate(choices.items()):
            model = compose(overrides=[f"+model={name.split()[0]}", *changes]).model
            result(f"S/{job}", config={"model": OmegaConf.to_container(model), "seed": job})
    names = ["ltf_small", "transfuser bev_weight=10", "transfuser bev_weight=0", "ego_mlp"]
    assert list(compared("results=S")["groups"]) == names


def test_other_scenes_are_compared_only_when_asked(compared, refusal):
    result("a")
    devkit_file("b.csv", [1, 1, 1, 1], tokens=[*TOKENS[:3], "e"])
    assert "subset=true to compare the 3" in refusal("compare", "results=[a,b.csv]", "out=refused")
    assert not Path("refused").exists()
    summary = compared("results=[a,b.csv]", "subset=true")
    assert summary["groups"]["b"]["difference"]["mean"]["score"] == pytest.approx(1 / 3)
    assert "only the 3 scenes that all results share" in summary["printed"]


def test_v2_files_compare_with_each_other_where_both_have_a_value(compared, refusal):
    rows = [[token, True, *[1] * 8, comfort, 1] for token, comfort in zip(TOKENS, ["", 1, 1, 0], strict=True)]
    write_rows("a.csv", [["token", "valid", *V2], *rows, ["average_all_frames", True, *[1] * 10]])
    devkit_file("b.csv", [0, 1, 1, 1], V2)
    summary = compared("results=[a.csv,b.csv]")
    assert (summary["metric"], summary["scenes"]) == ("epdms", 4)
    difference = summary["groups"]["b"]["difference"]["mean"]
    assert (difference["two_frame_extended_comfort"], difference["score"]) == pytest.approx((1 / 3, -1 / 4))
    result("ours")
    assert "EPDMS v2.2, and ours holds PDMS v1.1" in refusal("compare", "results=[ours,a.csv]", "subset=true")


def test_one_drive_gives_no_interval(compared):
    result("a", drives="xxxx")
    summary = compared("results=a")
    assert summary["groups"]["a"]["interval"]["score"] is None
    assert "an interval needs two" in summary["printed"]


def test_names_stay_text(compared):
    name = r"=[red]a|b_c & *d* _e_ <i>:car: 5% \x"
    result("a")
    result("b", [0] * 4, training(f"{name}\x1b\n", 0))
    printed, shown = compared("results=[a,b]")["printed"], rf"{name}\x1b\n"
    assert shown in printed
    parsed = MarkdownIt().enable("table").parse(Path("out0/table.md").read_text())
    assert [[each.content for each in cell.children or []] for cell in parsed].count([shown]) == 3
    assert r"={[}red]a\textbar{}b\_c \& {*}d{*} \_e\_ \textless{}i" in Path("out0/table.tex").read_text()
    assert Path("out0/changes.csv").read_text().splitlines()[1].startswith("\"'=")


@pytest.mark.parametrize(
    ("make", "arguments", "words"),
    [
        (lambda: None, ["results=[a,b]"], "b: does not exist"),
        (lambda: None, ["results=[]"], "no path"),
        (lambda: None, ["results=[a,1.10]"], "looks like a number"),
        (lambda: None, ["results=a", "baseline=z"], "Give one of 'a'"),
        (lambda: None, ["results=a", "changes=all"], "whole number"),
        (lambda: Path("b").mkdir(), ["results=b"], "no finished result"),
        (lambda: Path("a/summary.json").write_text("{"), ["results=a"], "summary.json: cannot be read"),
        (lambda: result("b", metric_version="1.2"), ["results=[a,b]"], "PDMS v1.2"),
        (lambda: result("b", format_version=2), ["results=b"], "Upgrade"),
        (lambda: result("b", scenes=5), ["results=b"], "does not hold the 5 scenes"),
        (lambda: devkit_file("b.csv", [1, 88.8, 1, 1]), ["results=b.csv"], "line 3"),
        (lambda: devkit_file("b.csv", [1, "", 1, 1]), ["results=b.csv"], "in a valid row"),
        (lambda: devkit_file("b.csv", [1, 1], tokens="cc"), ["results=b.csv"], "c is listed 2 times"),
        (lambda: devkit_file("b.csv", [1], tokens=["1.23E+15"]), ["results=b.csv"], "is not a token"),
        (lambda: devkit_file("b.csv", [1] * 4, ["ego_progress_stage_two", "score"]), ["results=b.csv"], "two-stage"),
    ],
)
def test_bad_input_gets_one_line(refusal, make, arguments, words):
    result("a")
    make()
    assert words in refusal("compare", *arguments)


def test_compare_waits_for_neither_torch_nor_numba():
    code = "import sys, drivegen.scripts.compare; sys.exit(bool({'torch', 'numba'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
