"""A result's `summary.json`. It stands apart from the writer, whose import would make `compare` wait for Numba."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drivegen.datamodules.errors import check_format_version

SUMMARY = "summary.json"
FORMAT = "drivegen-results"
FORMAT_VERSION = 1


def read_summary(folder: Path) -> dict[str, Any]:
    summary = json.loads((folder / SUMMARY).read_bytes())
    if summary["format"] != FORMAT:
        raise ValueError(f"its format is {summary['format']!r}")
    check_format_version(folder / SUMMARY, summary["format_version"], FORMAT_VERSION)
    return summary


def by_column(columns: Sequence[str], values: np.ndarray) -> dict[str, Any]:
    """The last axis by name, for JSON, which has no NaN."""
    pairs = zip(columns, values.T, strict=True)
    return {name: None if np.isnan(value).any() else value.tolist() for name, value in pairs}
