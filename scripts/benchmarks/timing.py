"""What the benchmarks share."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

COMMAND = sys.executable, "-P", "-m", "drivegen.scripts.cli"


def parser_with_peer(description: str | None, version: str = "v1.1") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the test data folder")
    parser.add_argument("--devkit-python", type=Path, help=f"the Python of an environment that runs NAVSIM {version}")
    parser.add_argument("--devkit-path", default="", help="its PYTHONPATH, if navsim and nuplan are not installed")
    return parser


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """After one run to warm up."""
    return statistics.median([seconds(work) for _ in range(repeats + 1)][1:])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command_seconds(*arguments: object) -> float:
    """`drivegen ARGUMENTS`, from start to exit."""
    return seconds(lambda: subprocess.run([*COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL))


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Hold this thread, and the processes that it starts, to `count` cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run_devkit(options: argparse.Namespace, script: str, maps: Path, *arguments: object) -> None:
    """Run one of the `*_peer.py` files here with the devkit's Python. It writes locks into `maps`."""
    environment = os.environ | {"PYTHONPATH": options.devkit_path, "NUPLAN_MAPS_ROOT": str(maps)}
    command = [options.devkit_python, "-W", "ignore", Path(__file__).with_name(script), *map(str, arguments)]
    subprocess.run(command, env=environment, check=True)


def report(name: str, value: float, unit: str, peer: float | None = None) -> None:
    """`peer` is the peer's cost in the same unit."""
    beside = "" if peer is None else f"   peer {peer:10.4g} {unit}   {peer / value:.3g}x"
    print(f"{name:<62}{value:10.4g} {unit:<9}{beside}", flush=True)
