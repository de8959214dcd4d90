"""Shares out work that spends its time in kernels, which release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch


def on_all_cores[T, R](work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """`map`, in order. `threads` defaults to the cores that torch may use, and torch then has one in each."""
    cores = torch.get_num_threads()
    if (threads or cores) == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads or cores, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
