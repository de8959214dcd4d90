"""The Fréchet video distance, between the features of two sets of clips."""

from typing import Protocol

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.progress import with_progress
from drivegen.evaluators.statistics import DEVIATIONS

type Features = Float[np.ndarray, "clips width"]

BATCH_SIZE, RESAMPLES = 8, 100


class FeatureNetwork(Protocol):
    name: str

    def __call__(
        self, pixels: UInt8[Tensor, "clips frames 3 height width"], valid: Bool[Tensor, "clips frames"]
    ) -> Float[Tensor, "clips width"]: ...


@torch.inference_mode()
def video_features(network: FeatureNetwork, dataset: Dataset, device: torch.device) -> Features:
    loader = scene_loader(dataset, ("clip",), BATCH_SIZE)
    clips = (batch.clip for batch in with_progress(loader, "Encoding clips", len(loader)) if batch.clip)
    return torch.cat([network(clip.video.to(device), clip.valid.to(device)).float().cpu() for clip in clips]).numpy()


def frechet_distance(first: Features, second: Features) -> float:
    """Between the normal distributions that have the sets' means and unbiased covariances. It is a squared distance."""
    sets = [
        np.asarray(each.detach().cpu().double() if isinstance(each, Tensor) else each, np.float64)
        for each in (first, second)
    ]
    if not all(np.isfinite(each).all() for each in sets):
        raise InputError("The features hold NaN or infinity. Run their network in float32.")
    if any(each.ndim != 2 or len(each) < 2 or each.shape[1] != sets[0].shape[1] for each in sets):
        raise InputError(
            f"The features are {[each.shape for each in sets]}. Give two [clips, width], of 2 clips or more."
        )
    # With each covariance as R'R, the root of their product has the singular values of R1 R2' for its eigenvalues.
    # That needs no square root of a matrix, and is exact for fewer clips than features too.
    one, other = (np.linalg.qr(each - each.mean(0), mode="r") / np.sqrt(len(each) - 1) for each in sets)
    spread = np.square(one).sum() + np.square(other).sum() - 2 * np.linalg.svdvals(one @ other.T).sum()
    return max(float(np.square(sets[0].mean(0) - sets[1].mean(0)).sum() + spread), 0.0)


def frechet_interval(real: Features, generated: Features, drives: np.ndarray) -> tuple[float, float] | None:
    """Of clips of the same scenes. Resampling biases this distance, so only the resamples' deviation is used."""
    scenes = [np.flatnonzero(drives == drive) for drive in np.unique(drives)]
    if len(scenes) < 2:
        return None
    draws = np.random.default_rng(0).integers(len(scenes), size=(RESAMPLES, len(scenes)))
    resamples = (np.concatenate([scenes[drive] for drive in drawn]) for drawn in draws)
    deviation = np.std([frechet_distance(real[rows], generated[rows]) for rows in resamples], ddof=1)
    distance, half = frechet_distance(real, generated), DEVIATIONS * float(deviation)
    return max(distance - half, 0.0), distance + half
