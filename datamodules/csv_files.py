"""CSV files as people and spreadsheets save them: any usual separator, a title above the header, decimal commas."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from drivegen.datamodules.errors import InputError, reading

SEPARATORS = ",;\t| "
HEADER_WITHIN_LINES = 50
_THOUSANDS_MARK = {".": ",", ",": "."}
_NUMBER_WITH_MARK = re.compile(r"[-+]?[\d.,]*([.,])\d+(?:[eE][-+]?\d+)?")
# 1,234 or 1.234.567: the marks may set off thousands.
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_MAY_BE_GROUPED = re.compile(_GROUPED % ".,")


@dataclass(frozen=True)
class Columns:
    """Cells as text, under the names that were asked for. Optional columns that the file lacks are left out."""

    path: Path
    lines: list[int]  # each row's line in the file, from 1
    text: dict[str, list[str]]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those that some cell proves to be decimal, as 0,5 does and 1,500 does not."""
        cells = {cell for column in self.text.values() for cell in column}
        matches = (_NUMBER_WITH_MARK.fullmatch(cell) for cell in cells if not _MAY_BE_GROUPED.fullmatch(cell))
        return {match[1] for match in matches if match}


def read_columns(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Columns:
    """The header is the first line with all `required` names, in any order or letter case. Empty rows are skipped."""
    with reading(path, "a CSV file", "Check the path, and save it as CSV in UTF-8."):
        content = path.read_bytes()
        # The standard library's one reader of byte-order marks lives in json.
        lines = io.StringIO(content.decode(json.detect_encoding(content)), newline=None).readlines()
    start, separator, header = _find_header(path, lines, required)
    names = [name for name in (*required, *optional) if _key(name) in header]
    if twice := [name for name in names if header.count(_key(name)) > 1]:
        raise InputError(f"{path}, line {start}: two columns are named {twice[0]}. Rename or remove one.")
    rows = dict(_rows(path, lines, start, separator, header))
    places = {name: header.index(_key(name)) for name in names}
    return Columns(path, list(rows), {name: [row[place] for row in rows.values()] for name, place in places.items()})


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]], quote_text: bool = False) -> None:
    """NaN is an empty cell. A spreadsheet would run text that starts with a sign, so that gets an apostrophe."""

    def written(cell: object) -> object:
        if isinstance(cell, str):
            return cell if cell[:1].isalnum() or not cell else f"'{cell}"
        return None if cell != cell else cell

    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_STRINGS if quote_text else csv.QUOTE_MINIMAL)
        writer.writerow(header)
        writer.writerows(map(written, row) for row in rows)


def parse_numbers(columns: Columns, name: str, allow_missing: bool = False) -> np.ndarray:
    """A column as finite floats. With `allow_missing`, a cell that is empty or says NaN is NaN."""
    values = np.empty(len(columns.lines))
    for row, cell in enumerate(columns.text[name]):
        try:
            value = float(_with_decimal_point(columns, row, name) or "nan")
        except InputError:
            raise
        except ValueError:
            value = math.inf
        if math.isinf(value) or "_" in cell or (math.isnan(value) and not allow_missing):
            raise columns.error(row, f"{name} is {repr(cell) if cell else 'empty'}. Write a number, such as 1.5.")
        values[row] = value
    return values


def _with_decimal_point(columns: Columns, row: int, name: str) -> str:
    cell = columns.text[name][row].replace("\N{MINUS SIGN}", "-")
    if not (match := _NUMBER_WITH_MARK.fullmatch(cell)):
        return cell
    mark = match[1]
    if _MAY_BE_GROUPED.fullmatch(cell) and not {".", ","} <= set(cell):
        # The rest of the file must settle it. Where nothing does, a point is a decimal point.
        if columns.decimal_marks == {mark} or (mark == "." and not columns.decimal_marks):
            return cell.replace(",", ".")
        raise columns.error(
            row, f"{name} is {cell}, where '{mark}' may mark decimals or thousands. Write all numbers like 1234.5."
        )
    whole, fraction = cell.rsplit(mark, 1)
    if re.fullmatch(_GROUPED % _THOUSANDS_MARK[mark], whole):
        whole = whole.replace(_THOUSANDS_MARK[mark], "")
    return f"{whole}.{fraction}"


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line, its separator and its names."""
    fewest_missing = list(required)
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        splits = {separator: [_key(cell) for cell in line.strip(" \n").split(separator)] for separator in SEPARATORS}
        splits[" "] = [_key(cell) for cell in line.split()]
        for separator, keys in splits.items():
            missing = [name for name in required if _key(name) not in keys]
            # A title may hold a lone name among its words.
            if not missing and (separator != " " or len(required) > 1):
                cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
                if {*map(_key, required)} <= {*map(_key, cells)}:
                    return number, separator, [_key(cell) for cell in cells]
            fewest_missing = min(fewest_missing, missing or fewest_missing, key=len)
    raise InputError(f"{path}: has no column named {fewest_missing[0]}. Its header needs {', '.join(required)}.")


def _rows(
    path: Path, lines: list[str], start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """The line and cells of each row below the header, but for empty rows, comments and the header said again."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    width = max(place for place, key in enumerate(header, 1) if key)
    with reading(path, "a CSV file", "Check its quotation marks."):
        for row in reader:
            cells = [cell.strip() for cell in row]
            is_comment = len(cells) < width and "".join(cells).startswith("#")
            if not any(cells) or is_comment or (_key(cells[0]) == header[0] and [*map(_key, cells)] == header):
                continue
            if len(cells) < width or any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {start + reader.line_num}: has {len(cells)} cells, and the header has {width}. "
                    "Remove the line, or give it one cell a column."
                )
            yield start + reader.line_num, cells
