"""Tables on standard output."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    # Wide enough that no number is ever cut short.
    Console(markup=False, highlight=False, width=240).print(table)
