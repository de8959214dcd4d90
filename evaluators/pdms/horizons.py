"""The PDM score over less than its 4 s, for studies of the horizon."""

import numpy as np

from drivegen.datamodules.scene.log import TICKS_PER_FRAME
from drivegen.evaluators.pdms.cpu import score_on_cpu
from drivegen.evaluators.pdms.filters import filters_for
from drivegen.evaluators.pdms.progress import ego_progress_of
from drivegen.evaluators.pdms.score import Batch
from drivegen.evaluators.pdms.situation import HORIZON_TICKS, World
from drivegen.evaluators.pdms.totals import SCORE_ROWS, Column, gate_of, total_of


def score_over(world: World, numbers: np.ndarray, plans: np.ndarray, reference: np.ndarray, ticks: int) -> np.ndarray:
    """Of `plans` at 2 Hz on scenes that have been checked. `reference` is PDM-Closed's, with its own start."""

    def rows(poses: np.ndarray) -> np.ndarray:
        batch = Batch(
            numbers, np.array(poses, np.float64, order="C"), np.zeros((SCORE_ROWS, len(numbers))), np.zeros((0, 0, 3))
        )
        score_on_cpu(world, filters_for(ticks), batch, threads=1)
        return batch.out

    out = rows(plans[:, : ticks // TICKS_PER_FRAME])
    if ticks == HORIZON_TICKS:
        return out[Column.SCORE]
    rival = rows(reference[:, : ticks + 1])
    furthest = rival[Column.PROGRESS_M] * gate_of(rival, False)
    out[Column.EGO_PROGRESS] = ego_progress_of(out[Column.PROGRESS_M], gate_of(out, False), furthest, False)
    return total_of(out, False)
