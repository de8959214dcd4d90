"""What all charts share."""

import io
import math

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivegen.evaluators.report.pages import data_url

PANEL_INCHES = 3.4, 2.7


def panels(titles: list[str], columns: int, scale: float = 1, shared: bool = True) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    grid = math.ceil(len(titles) / columns), columns
    figure = Figure(tuple(np.multiply(PANEL_INCHES, grid[::-1]) * scale), layout="constrained")
    axes = figure.subplots(*grid, sharex=shared, sharey=shared, squeeze=False).ravel().tolist()
    for each, title in zip(axes, titles, strict=False):
        each.set_title(title, fontsize="medium", parse_math=False)
        each.spines[["top", "right"]].set_visible(False)
    for unused in axes[len(titles) :]:
        unused.remove()
    return figure, axes[: len(titles)]


def chart_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    # With no date and no random names, the same result gives the same page.
    with rc_context({"svg.hashsalt": "drivegen"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return data_url("image/svg+xml", buffer.getvalue())
