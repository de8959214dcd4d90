"""The report of an alignment study, with the NAVSIM paper's Figures 3 and 4."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivegen.evaluators.alignment import METRICS, POOLED, Alignment, Correlation
from drivegen.evaluators.report.charts import chart_url, panels
from drivegen.evaluators.report.pages import write_page

COLORS = {"pdms": "#2468b4", "ols": "#d98a00"}
SETTINGS = {"duration_s": "Closed loop's duration (s)", "rate_hz": "Replanning rate (Hz)"}
SETTINGS |= {"horizon_s": "PDMS horizon (s)", "traffic": "Traffic"}


def write_report(
    path: Path, study: Alignment, charts: dict[str, Figure], title: str, summary: str, notes: list[str]
) -> None:
    urls = {name: chart_url(figure) for name, figure in charts.items()}
    write_page(
        path, "alignment.html.jinja", title=title, summary=summary, notes=notes, rows=study.correlations, charts=urls
    )


def charts_of(study: Alignment, usual: dict[str, object]) -> dict[str, Figure]:
    """`usual` has the study's own value of each setting."""
    charts = {"planners": _planners(study), "families": _families(study)}
    return charts | ({"sweeps": _sweeps(study, usual)} if study.swept else {})


def _planners(study: Alignment) -> Figure:
    figure, axes = panels([f"{metric.upper()} against CLS" for metric in METRICS], columns=2, scale=1.4)
    for each, metric in zip(axes, METRICS, strict=True):
        for family in dict.fromkeys(study.families.tolist()):
            x, y = (study.scores[name][study.families == family].mean(axis=1) for name in (metric, "cls"))
            each.scatter(x, y, s=16, alpha=0.8, label=family.replace("$", r"\$"))
        each.set(xlabel=metric.upper(), xlim=(-0.02, 1), ylim=(-0.02, 1))
    axes[0].set_ylabel("CLS")
    axes[0].legend(frameon=False, fontsize="small", loc="upper left")
    return figure


def _families(study: Alignment) -> Figure:
    figure, axes = panels(["Spearman", "Pearson"], columns=2, scale=1.4)
    for each, kind in zip(axes, ("spearman", "pearson"), strict=True):
        for number, metric in enumerate(METRICS):
            rows = [row for row in study.correlations if row.metric == metric]
            _draw(each, np.arange(len(rows)) + 0.2 * number - 0.1, rows, kind, "none")
        each.set_xticks(range(len(rows)), [row.family for row in rows], rotation=25, ha="right", parse_math=False)
        each.axhline(0, color="#bbbbbb", linewidth=0.8)
    axes[0].set_ylabel("correlation with CLS")
    axes[0].legend(frameon=False)
    return figure


def _sweeps(study: Alignment, usual: dict[str, object]) -> Figure:
    pooled = [row for row in study.correlations if row.family == POOLED]
    settings = [key for key in SETTINGS if any(name.startswith(key) for name in study.swept)]
    figure, axes = panels([SETTINGS[key] for key in settings], columns=4, scale=0.85, shared=False)
    for each, key in zip(axes, settings, strict=True):
        points = {name.partition("=")[2]: rows for name, rows in study.swept.items() if name.startswith(key)}
        points[f"{usual[key]:g}" if key != "traffic" else str(usual[key])] = pooled[: len(next(iter(points.values())))]
        labels = sorted(points, key=lambda label: label if key == "traffic" else float(label))
        for rows in zip(*(points[label] for label in labels), strict=True):
            _draw(each, np.arange(len(labels)), list(rows), "spearman", "none" if key == "traffic" else "solid")
        each.set_xticks(range(len(labels)), labels)
        each.margins(x=0.2)
        if each is not axes[0]:
            each.sharey(axes[0])
    axes[0].autoscale(axis="y")
    axes[0].set_ylabel("Spearman with CLS")
    axes[0].legend(frameon=False)
    return figure


def _draw(axes: Axes, places: np.ndarray, rows: list[Correlation], kind: str, line: str) -> None:
    (mean, low, high), metric = np.transpose([getattr(row, kind) for row in rows]), rows[0].metric
    axes.vlines(places, low, high, color=COLORS[metric])
    axes.plot(places, mean, marker="o", linestyle=line, color=COLORS[metric], label=metric.upper())
