"""Spreads a command's pieces of work over processes here, or over a Ray cluster whose machines see the same files."""

import functools
import logging
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs

from drivegen.datamodules.errors import InputError, reading

# Results come back in order, so those that are early wait in the cluster's memory.
PIECES_AHEAD_A_WORKER = 4


def spread[Piece, Result](
    work: Callable[[Piece], Result],
    pieces: Sequence[Piece],
    ray: str | None = None,
    processes: int | None = 1,
    device: str = "cpu",
) -> Iterator[Result]:
    """As `map`. `ray` is a cluster's address; there, a piece whose worker dies is run again. None processes is all."""
    if ray is not None:
        return _on_ray(work, pieces, str(ray), needs_gpu=device != "cpu")
    # joblib replaces a worker whose memory has grown, as it does with each map, and no work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    count = max(1, min(effective_n_jobs(-1 if processes is None else processes or 1), len(pieces)))
    return Parallel(count, return_as="generator", initializer=_end_with_parent)(map(delayed(work), pieces))


def _on_ray(work: Callable[[Any], Any], pieces: Sequence[Any], address: str, needs_gpu: bool) -> Iterator[Any]:
    with reading(f"ray={address}", "a cluster", "Install drivegen[ray], and give auto or the head's HOST:PORT."):
        import ray

        is_ours = not ray.is_initialized()
        if is_ours:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    waiting: deque[Any] = deque()
    try:
        kind = "GPU" if needs_gpu else "CPU"
        if not ray.cluster_resources().get(kind):
            raise InputError(f"ray={address}: the cluster has no {kind}. Start a worker with one, or leave out ray=.")
        # max_calls=0 keeps a GPU's worker from one piece to the next. In a list, Ray hands over the reference.
        task, shared = ray.remote(num_gpus=int(needs_gpu), max_calls=0)(_do_piece), [ray.put(work)]
        for piece in pieces:
            waiting.append(task.remote(shared, piece, Path.cwd()))
            if len(waiting) >= PIECES_AHEAD_A_WORKER * ray.cluster_resources().get(kind, 1):
                yield ray.get(waiting.popleft())
        while waiting:
            yield ray.get(waiting.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise InputError(f"ray={address}: {type(error).__name__}. Mend the cluster, and run this again.") from error
    finally:
        for each in waiting:
            ray.cancel(each, force=True)
        if is_ours:
            ray.shutdown()


def _do_piece(shared: list[Any], piece: Any, folder: Path) -> Any:
    os.chdir(folder)
    return _fetched(shared[0])(piece)


@functools.lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    """Once a worker, as it may hold a network."""
    import ray

    return ray.get(reference)


def _end_with_parent() -> None:
    """Or a killed run's workers would go on writing beside the run that resumes it."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
