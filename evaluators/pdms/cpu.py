"""Launches the score on CPU threads.

These are Python threads around a kernel that releases the GIL. Numba's own threading layers either do not survive a
fork, which DataLoaders may ask for, or may not be entered by two threads at once.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from drivegen.datamodules.jit import kernel
from drivegen.datamodules.tables import Table
from drivegen.evaluators.pdms.filters import Filters
from drivegen.evaluators.pdms.score import Batch, score_plan
from drivegen.evaluators.pdms.situation import WORK, World

# Fewer plans than this take less time than waking a thread.
MIN_PLANS_PER_THREAD = 64
MAX_PLANS_PER_CHUNK = 256


def score_on_cpu(world: World, filters: Filters, batch: Batch, threads: int) -> None:
    count = batch.out.shape[1]
    threads = max(1, min(threads, count // MIN_PLANS_PER_THREAD))
    chunk = min(MAX_PLANS_PER_CHUNK, -(-count // threads))
    # All threads draw from one iterator, so a thread that meets crowded scenes does not hold up the rest.
    firsts = iter(range(0, count, max(chunk, 1)))

    def take_chunks() -> None:
        work = np.empty(1, WORK)
        for first in firsts:
            _score_range(world, filters, batch, first, min(first + chunk, count), work)

    helpers = [_pool(os.getpid()).submit(take_chunks) for _ in range(threads - 1)]
    try:
        take_chunks()
    finally:
        # After Ctrl-C, leave the helpers nothing more to take.
        list(firsts)
    for helper in helpers:
        helper.result()


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One a process: a forked child inherits its parent's pool but none of its threads."""
    return ThreadPoolExecutor(os.cpu_count())


@kernel
def _score_range(world: World, filters: Filters, batch: Batch, first: int, stop: int, work: Table) -> None:
    for index in range(first, stop):
        score_plan(world, filters, batch, index, work[0])
