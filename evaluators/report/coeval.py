"""The report of a co-evaluation."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from drivegen.datamodules.clips.reading import Samples
from drivegen.datamodules.images import png_bytes
from drivegen.datamodules.rendering.birds_eye import draw_scene
from drivegen.datamodules.rendering.overlay import enlarged_frames
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators.bpt import SIGNIFICANCE
from drivegen.evaluators.coevaluation import CEILING, FLOOR, MATCHED, Coevaluation, Trial
from drivegen.evaluators.plans import load_plans, load_samples
from drivegen.evaluators.report.charts import chart_url, panels
from drivegen.evaluators.report.pages import data_url, write_page
from drivegen.evaluators.statistics import estimate_over_drives

SCENES_SHOWN, VIDEO_PX = 4, 256
SUN_STEPS_DEG = -90, -12, -3, 3, 12, 30, 50, 91
WEATHER_COLORS = {"clear": "#d98a00", "rain": "#2468b4", "unknown": "#777777"}


class Difference(NamedTuple):
    token: str
    facts: str
    videos: list[str]  # real, then generated, as are the plans
    plans: list[str]


def headings_of(study: Coevaluation) -> dict[str, str]:
    titles = {"fvd": f"{study.fvd_title}, {len(study.real.dataset)} clips", "bpt": "BPT", "pdms": "PDMS"}
    known = [name for name, each in next(iter(study.table.values())).items() if np.isfinite(each.mean)]
    return {name: titles.get(name, f"ADE@{name[-2:]}, m") for name in known}


def write_report(path: Path, study: Coevaluation, title: str, summary: str) -> None:
    charts, busiest = charts_of(study), _busiest_scene(study.real)
    write_page(
        path,
        "coeval.html.jinja",
        title=title,
        summary=summary,
        notes=study.notes,
        table=study.table,
        headings=headings_of(study),
        roles={CEILING: "ceiling", FLOOR: "floor"},
        drops=study.drops,
        gallery=[(name, _video_url(trial, busiest)) for name, trial in study.trials.items()],
        differences={name: _differences(study, study.trials[name]) for name in compared_variants(study)},
        **{name: charts.get(name) and chart_url(charts[name]) for name in ("histograms", "skies")},
    )


def charts_of(study: Coevaluation) -> dict[str, Figure]:
    charts = {"histograms": _histograms(study), "skies": _skies(study)}
    return {name: figure for name, figure in charts.items() if figure}


def compared_variants(study: Coevaluation) -> list[str]:
    """Those that should look like the real video; failing that, the first of the others."""
    others = [name for name in study.trials if name not in (CEILING, FLOOR)]
    outside = [name for name in others if "videos" in _making_of(study.trials[name])]
    return [name for name in others if name == MATCHED or name in outside] or others[:1]


def _making_of(trial: Trial) -> dict[str, Any]:
    """The settings of `generate`, if it made the video."""
    return trial.dataset.manifest.config.get("generated", {})


def most_different(study: Coevaluation, trial: Trial) -> list[int]:
    distances = trial.values("bpt_distance")
    if np.isnan(distances).all():
        distances = np.abs(trial.values("score") - study.real.values("score"))
    return [int(row) for row in np.argsort(-distances)[:SCENES_SHOWN] if np.isfinite(distances[row])]


def frames_of(trial: Trial, number: int) -> tuple[np.ndarray, np.ndarray]:
    """As `webm_bytes` takes them."""
    clip = Samples(trial.dataset, ("clip",))[number].clip
    assert clip is not None
    return enlarged_frames(clip, None, (VIDEO_PX, VIDEO_PX)), np.flatnonzero(clip.valid)


def _video_url(trial: Trial, number: int) -> str:
    return data_url("video/webm", webm_bytes(*frames_of(trial, number)))


def _busiest_scene(real: Trial) -> int:
    """Of some that are clear and by day if any is, so that boxes, rain and night all make a difference."""
    (suns, weathers), samples = real.skies, Samples(real.dataset, ("layout",))

    def nearness(number: int) -> float:
        layout = samples[number].layout
        assert layout is not None
        x, y = np.asarray(layout.boxes[-1, :, :2]).T
        return float((1 / x[(x > 6) & (np.abs(y) < x / 2)]).sum())

    return int(max(np.argsort(~((suns > 10) & (weathers != "rain")), kind="stable")[:8], key=nearness))


def _differences(study: Coevaluation, trial: Trial) -> list[Difference]:
    pair, cards = (study.real, trial), []
    has_samples = np.isfinite(trial.values("bpt_p_value")).any()
    files = [each.result / "plans.npz" for each in pair]
    sets = [dict(zip(*(load_samples(file) if has_samples else load_plans(file)[0]), strict=True)) for file in files]
    for number in most_different(study, trial):
        scene = study.real.dataset[number]
        real, values = (each.by_token.get(scene.token, {}) for each in pair)
        facts = [f"p = {values['bpt_p_value']:.3f}"] if has_samples else []
        facts += [f"PDMS {real['score']:.2f} → {values['score']:.2f}"] if "score" in values else []
        plans = [data_url("image/png", png_bytes(draw_scene(scene, each[scene.token]))) for each in sets]
        cards.append(Difference(scene.token, ", ".join(facts), [_video_url(each, number) for each in pair], plans))
    return cards


def _histograms(study: Coevaluation) -> Figure | None:
    tested = {
        name: p[np.isfinite(p)]
        for name, trial in study.trials.items()
        if np.isfinite(p := trial.values("bpt_p_value")).any()
    }
    if not tested:
        return None
    figure, axes = panels(list(tested), columns=6, scale=0.58)
    for each, p_values in zip(axes, tested.values(), strict=True):
        *_, bars = each.hist(p_values, round(1 / SIGNIFICANCE), range=(0, 1), color="#2468b4")
        bars[0].set_color("#c83232")  # type: ignore[index, union-attr]
    figure.supxlabel("p", fontsize="medium")
    figure.supylabel("scenes", fontsize="medium")
    return figure


def _skies(study: Coevaluation) -> Figure | None:
    """Over all variants that show a sky, so that a sweep fills the steps that the logs leave empty."""
    others = [trial for name, trial in study.trials.items() if name not in (CEILING, FLOOR)]
    groups = {
        "Real video": [study.real, *(each for each in others if not _making_of(each))],
        "Generated video": [each for each in others if (made := _making_of(each)) and not made["conditions"]["drop"]],
    }
    groups = {
        title: trials for title, trials in groups.items() if any(np.isfinite(each.skies[0]).any() for each in trials)
    }
    if not groups or np.isnan(study.real.values("score")).all():
        return None
    figure, axes = panels(list(groups), columns=2, scale=1.35)
    for each, trials in zip(axes, groups.values(), strict=True):
        columns = ((*trial.skies, trial.values("score"), trial.dataset.drives) for trial in trials)
        suns, weathers, scores, drives = map(np.concatenate, zip(*columns, strict=True))
        for weather in np.unique(weathers):
            steps = np.digitize(suns, SUN_STEPS_DEG) * ((weathers == weather) & np.isfinite(suns + scores))
            bins = [steps == step for step in np.unique(steps[steps > 0])]
            points = np.reshape(
                [(suns[rows].mean(), *estimate_over_drives(scores[rows], drives[rows])) for rows in bins], (-1, 4)
            )
            sun, mean, low, high = points.T
            each.errorbar(
                sun, mean, np.abs([mean - low, high - mean]), marker="o", label=weather, color=WEATHER_COLORS[weather]
            )
        each.set(xlabel="sun elevation (°)", ylim=(0, 1.02))
        each.legend(frameon=False, loc="lower right")
    axes[0].set_ylabel("PDMS")
    return figure
