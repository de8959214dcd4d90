"""Figure 2 of the NAVSIM paper: scores and endpoints before and after filtering."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from drivegen.evaluators.filtering import Filtering

COLOURS = {"before": "#9aa5b1", "after": "#1f6fb2"}
BAR_WIDTH = 0.38
CELLS = 40


def save_figure(path: Path, filtering: Filtering) -> None:
    figure = Figure((11, 4), dpi=150, layout="constrained")
    scores, before, after = figure.subplots(1, 3)
    _draw_scores(scores, filtering)
    ahead, left = filtering.endpoints.T
    reach = max(np.abs(left).max(), 5) + 1
    edges = np.linspace(-reach, reach, CELLS + 2), np.linspace(min(ahead.min(), 0) - 1, ahead.max() + 1, CELLS + 1)
    # One scale for both, which the unfiltered scenes set.
    scale = LogNorm(1, max(np.histogram2d(left, ahead, edges)[0].max(), 10))
    for axes, name, rows in (before, "before", slice(None)), (after, "after", filtering.is_kept):
        *_, cells = axes.hist2d(left[rows], ahead[rows], edges, norm=scale, cmap="viridis")
        axes.set(title=f"Endpoints {name}: {len(left[rows]):,} scenes", xlabel="left (m)", ylabel="ahead (m)")
        axes.invert_xaxis()
    figure.colorbar(cells, ax=after, label="scenes")
    figure.savefig(path)


def _draw_scores(axes: Axes, filtering: Filtering) -> None:
    places = np.arange(len(filtering.means))
    for shift, (stage, colour) in zip((-0.5, 0.5), COLOURS.items(), strict=True):
        means = [each[stage] for each in filtering.means.values()]
        heights = [100 * (mean or 0) for mean in means]
        bars = axes.bar(places + shift * BAR_WIDTH, heights, BAR_WIDTH, color=colour, label=stage)
        axes.bar_label(bars, ["none" if mean is None else f"{100 * mean:.1f}" for mean in means])
    axes.set_xticks(places, [name.replace("_", " ") for name in filtering.means])
    axes.set(title="Mean score", ylabel=f"{filtering.metric} (%)", ylim=(0, 118), yticks=range(0, 101, 20))
    axes.legend(ncols=2, loc="upper center", frameon=False)
