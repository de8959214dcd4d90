"""A comparison for people: on the terminal, in Markdown and in LaTeX. Names come from files, so each escapes them."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from drivegen.evaluators.comparison import Comparison, Row

LABELS = {
    "no_at_fault_collisions": "NC",
    "drivable_area_compliance": "DAC",
    "ego_progress": "EP",
    "time_to_collision_within_bound": "TTC",
    "comfort": "C",
    "driving_direction_compliance": "DDC",
    "traffic_light_compliance": "TLC",
    "lane_keeping": "LK",
    "history_comfort": "HC",
    "two_frame_extended_comfort": "EC",
}
LATEX = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as part of the \\ before it.
    "[": "{[}",
    "*": "{*}",
}
NO_VALUE = "n/a"


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def show(comparison: Comparison, changes: int) -> None:
    for grid in [_scores(comparison), *_grids(comparison), *_changed_scenes(comparison, changes)]:
        header, *rows = [[_printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
        table = Table(header[0], *(Column(name, justify="right") for name in header[1:]), box=None)
        for row in rows:
            table.add_row(*row)
        # Wide enough that nothing is ever cut short.
        width = sum(max(map(cell_len, column)) + 2 for column in zip(header, *rows, strict=True))
        print(_printable(grid.title))
        Console(markup=False, highlight=False, emoji=False, width=width).print(table, "")
    for note in comparison.notes:
        print(f"Note: {_printable(note)}")


def markdown(comparison: Comparison) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    lines = []
    for grid in [_scores(comparison), *_grids(comparison)]:
        rule = "|---|" + "--:|" * (len(grid.header) - 1)
        lines += [_markdown_text(grid.title), "", line(grid.header), rule, *map(line, grid.rows), ""]
    return "\n".join(lines + [f"Note: {_markdown_text(note)}\n" for note in comparison.notes])


def latex(comparison: Comparison) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", *(f"% Note: {_printable(note)}" for note in comparison.notes)]
    for grid in [_scores(comparison), *_grids(comparison)]:
        lines += ["", f"% {_printable(grid.title)}", rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}"]
        lines += [r"\toprule", line(grid.header), r"\midrule", *map(line, grid.rows), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _scores(comparison: Comparison) -> Grid:
    drives = "" if comparison.drives is None else f" of {comparison.drives} drives"
    return Grid(
        f"{comparison.metric} on {comparison.scenes} scenes{drives}: mean ± deviation over seeds",
        ["Name", "Seeds", comparison.metric.name.upper(), _interval_label(comparison)],
        [
            [row.group.name, str(len(row.seeds)), _spread(row)[-1], _interval(row.level.interval[:, -1])]
            for row in comparison.rows
        ],
    )


def _grids(comparison: Comparison) -> list[Grid]:
    """The subscores, and the differences if there are two groups."""
    metric = comparison.metric
    labels = [*(LABELS.get(name, name) for name in metric.columns[:-1]), metric.name.upper()]
    subscores = Grid("Subscores", ["Name", *labels], [[row.group.name, *_spread(row)] for row in comparison.rows])
    differences = Grid(
        f"Paired differences from {comparison.baseline}, with the number of scenes that got better and worse",
        ["Name", *labels, _interval_label(comparison), "Better", "Worse"],
        [
            [
                row.group.name,
                *(_number(mean, "+") for mean in row.difference.mean),
                _interval(row.difference.interval[:, -1], sign="+"),
                str(row.better),
                str(row.worse),
            ]
            for row in comparison.rows
            if row.difference
        ],
    )
    return [subscores, differences] if differences.rows else [subscores]


def _changed_scenes(comparison: Comparison, count: int) -> list[Grid]:
    return [
        Grid(
            f"Scenes that changed most from {comparison.baseline} to {row.group.name}",
            ["Token", "Before", "After", "Moved most"],
            [[each.token, _number(each.before), _number(each.after), each.subscore] for each in row.changes[:count]],
        )
        for row in comparison.rows
        if row.changes[:count]
    ]


def _spread(row: Row) -> list[str]:
    return [
        _number(mean) + ("" if math.isnan(deviation) else f" ± {_number(deviation)}")
        for mean, deviation in zip(row.level.mean, row.deviation, strict=True)
    ]


def _interval_label(comparison: Comparison) -> str:
    return f"95% interval over {'scenes' if comparison.drives is None else 'drives'}"


def _interval(ends: Iterable[float], sign: str = "") -> str:
    low, high = ends
    return NO_VALUE if math.isnan(low) else f"{_number(low, sign)} to {_number(high, sign)}"


def _number(value: float, sign: str = "") -> str:
    return NO_VALUE if math.isnan(value) else f"{value:{sign}z.4f}"


def _printable(text: str) -> str:
    """Line breaks and a terminal's control codes are spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _markdown_text(text: str) -> str:
    # An underscore inside a word marks nothing, and reads better bare.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@", r"\\\g<0>", _printable(text))


def _latex_text(text: str) -> str:
    escaped = _printable(text).translate(str.maketrans(LATEX))
    return re.sub(r"(?<!\S)-(?=\d\.\d{4})", "$-$", re.sub(r"-(?=-)", "-{}", escaped))
