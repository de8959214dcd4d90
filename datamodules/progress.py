"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track

LOG_INTERVAL_S = 10


def with_progress[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A bar in a terminal; in a log file, a line now and then."""
    if sys.stderr.isatty():
        yield from track(items, description, total, console=Console(stderr=True), transient=True)
        return
    reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - reported > LOG_INTERVAL_S:
            print(f"{description}: {done} of {total}", file=sys.stderr, flush=True)
            reported = time.monotonic()
