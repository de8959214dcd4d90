"""A comparison's folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drivegen.datamodules.csv_files import write_csv
from drivegen.evaluators.comparison import ColumnEstimates, Comparison, Row
from drivegen.evaluators.comparison_tables import latex, markdown
from drivegen.evaluators.summary import by_column

SUMMARY = "comparison.json"
FORMAT = "drivegen-comparison"
FORMAT_VERSION = 1


def save_comparison(folder: Path, comparison: Comparison, config: dict[str, Any]) -> None:
    (folder / "table.md").write_text(markdown(comparison), "utf-8")
    (folder / "table.tex").write_text(latex(comparison), "utf-8")
    write_csv(
        folder / "changes.csv",
        ["name", "token", "drive", "before", "after", "difference", "moved_most"],
        (
            [row.group.name, each.token, each.drive, each.before, each.after, each.after - each.before, each.subscore]
            for row in comparison.rows
            for each in row.changes
        ),
        # Quotes tell a token such as 7186e23637965344 from a number.
        quote_text=True,
    )
    summary = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "metric": comparison.metric.name,
        "metric_version": comparison.metric.version,
        "scenes": comparison.scenes,
        "drives": comparison.drives,
        "intervals_over": "scenes" if comparison.drives is None else "drives",
        "baseline": comparison.baseline,
        "groups": {row.group.name: _group(row, comparison.metric.columns) for row in comparison.rows},
        "notes": comparison.notes,
        "config": config,
    }
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1) + "\n")


def _group(row: Row, columns: Sequence[str]) -> dict[str, Any]:
    def estimate(of: ColumnEstimates) -> dict[str, Any]:
        return {"mean": by_column(columns, of.mean), "interval": by_column(columns, of.interval)}

    return {
        **estimate(row.level),
        "deviation": by_column(columns, row.deviation),
        "seeds": [by_column(columns, seed) for seed in row.seeds],
        "difference": estimate(row.difference) | {"better": row.better, "worse": row.worse} if row.difference else None,
        "runs": [
            {"path": str(run.path), "invalid": int((~run.valid).sum()), "devkit_mean": run.devkit_mean}
            for run in row.group.runs
        ],
    }
