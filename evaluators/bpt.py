"""Drive&Gen's Behavior Permutation Test: does a planner plan alike on real and on generated video?

Shape letters: S scenes, N plans of both sets together, P splits of those plans into two sets.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from drivegen.datamodules.errors import InputError, check_number
from drivegen.evaluators.displacement import as_tensor
from drivegen.evaluators.statistics import interval_over_drives, wilson_interval

type PathSets = Float[Tensor | np.ndarray, "scenes samples steps 2"]
type Statistic = Callable[[Float[Tensor, "S N N"]], Float[Tensor, "S P"]]

SIGNIFICANCE = 0.05
MIN_SAMPLES, MAX_SAMPLES = 4, 256
# Fewer could never reject.
MIN_PERMUTATIONS, MAX_PERMUTATIONS = round(1 / SIGNIFICANCE), 100_000
MAX_SEED = 2**64
# Statistics this close, relative to the scene's largest distance, are equal but for rounding.
TIE_TOLERANCE = 1e-12
# How many numbers are worked on at once: on a CPU, few enough to stay in its cache.
CHUNK_ON_CPU, CHUNK_ON_GPU = 1 << 18, 1 << 26
MIN_SCENES_AT_ONCE = 16
MAX_SPLIT_ELEMENTS = 1 << 24


class BPTResult(NamedTuple):
    p_values: Float[Tensor, " scenes"]  # float64, on the plans' device
    fail_to_reject_rate: float  # the share of scenes with p >= 0.05; 0.95 if the sets share a distribution
    interval: tuple[float, float] | None  # of that rate, at 95%; None if `drives` names only one
    statistics: Float[Tensor, " scenes"]  # the distance between the two sets as they were given


@torch.no_grad()
def behavior_permutation_test(
    real: PathSets,
    generated: PathSets,
    permutations: int = 1000,
    seed: int = 0,
    statistic: str = "chamfer",
    drives: Sequence[str] | np.ndarray | None = None,
) -> BPTResult:
    """Test, scene by scene, whether two sets of sampled plans come from one distribution.

    If there are at most `permutations` other ways to split the plans, all are tried and p is exact. All scenes share
    the same splits, so a scene's p does not depend on the batch. `statistic` is "chamfer" or "energy". The interval
    takes scenes as independent, unless `drives` names each scene's drive.
    """
    plans, real_count = _pooled(real, generated)
    if statistic not in _STATISTICS:
        raise InputError(f"statistic is {statistic!r}. Give one of {', '.join(_STATISTICS)}.")
    if drives is not None and len(drives) != len(plans):
        raise InputError(f"There are {len(drives)} drives for {len(plans)} scenes. Give each scene's drive.")
    check_number("permutations", permutations, MIN_PERMUTATIONS, MAX_PERMUTATIONS, whole=True)
    check_number("seed", seed, 0, MAX_SEED, whole=True)
    splits = _splits(real_count, plans.shape[1], permutations, seed).to(plans.device)
    with torch.autocast(plans.device.type, enabled=False):
        observed, as_extreme = _compare(plans, splits, _STATISTICS[statistic])
    p_values = as_extreme.double() / torch.tensor(len(splits), device=plans.device)

    kept = (p_values >= SIGNIFICANCE).cpu().numpy()
    return BPTResult(p_values, float(kept.mean()), _interval(kept, drives), observed)


def _interval(kept: np.ndarray, drives: Sequence[str] | np.ndarray | None) -> tuple[float, float] | None:
    if drives is None:
        return wilson_interval(int(kept.sum()), len(kept))
    bounds = interval_over_drives(kept[:, None], drives)
    return None if bounds is None else tuple(bounds[:, 0].tolist())


def _pooled(real: PathSets, generated: PathSets) -> tuple[Float[Tensor, "S N coordinates"], int]:
    first, second = as_tensor(real), as_tensor(generated)
    if not (
        first.ndim == second.ndim == 4
        and (len(first), *first.shape[2:]) == (len(second), *second.shape[2:])
        and first.shape[-1] == 2
        and first.numel() * second.numel()
    ):
        raise InputError(
            f"real is {list(first.shape)} and generated is {list(second.shape)}. "
            "Give both as [scenes, samples, steps, 2] "
            "with the same scenes and steps; drop headings with [..., :2]."
        )
    if max(first.shape[1], second.shape[1]) > MAX_SAMPLES:
        raise InputError(f"A set has over {MAX_SAMPLES} samples, which is the limit. Give fewer.")
    plans = torch.cat([first.double(), second.to(first.device, torch.float64)], dim=1).flatten(2)
    if not plans.sum().isfinite():
        broken = (~plans.isfinite()).flatten(1).any(1).nonzero()[:3, 0].tolist()
        raise InputError(
            f"Plans hold NaN or infinity, first in scenes {broken}. Sample them again, or leave those scenes out."
        )
    return plans, first.shape[1]


@functools.lru_cache(maxsize=4)
def _splits(real_count: int, count: int, permutations: int, seed: int) -> Bool[Tensor, "P N"]:
    """Which plans each split calls real, with no split twice. The first is the given split, so p is never 0."""
    # Two sets of one size give the same statistic when swapped, so there the first plan is always called real.
    is_even = 2 * real_count == count
    distinct = math.comb(count, real_count) // (2 if is_even else 1)
    if 1 / distinct >= SIGNIFICANCE:
        raise InputError(
            f"Sets of {real_count} and {count - real_count} plans can never give p < {SIGNIFICANCE}. "
            f"Sample at least {MIN_SAMPLES} a set."
        )
    if distinct <= permutations + 1:
        members = itertools.islice(itertools.combinations(range(count), real_count), distinct)
        return torch.zeros(distinct, count, dtype=torch.bool).scatter_(1, torch.tensor(list(members)), True)
    given, random = np.arange(count) < real_count, np.random.default_rng(seed)
    found = {given.tobytes(): given}
    while len(found) <= permutations:
        drawn = random.permuted(np.tile(given, (permutations, 1)), axis=1)
        found |= {split.tobytes(): split for split in (drawn == drawn[:, :1] if is_even else drawn)}
    return torch.from_numpy(np.array(list(found.values())[: permutations + 1]))


def _compare(plans: Tensor, splits: Tensor, make_statistic: Callable[[Tensor], Statistic]) -> tuple[Tensor, Tensor]:
    """Each scene's statistic under the first split, and how many splits give one at least as large."""
    count = plans.shape[1]
    observed, as_extreme = plans.new_zeros(len(plans)), plans.new_zeros(len(plans), dtype=torch.int64)
    for block_number, block in enumerate(splits.split(MAX_SPLIT_ELEMENTS // count**2)):
        statistic = make_statistic(block)
        step = max(
            MIN_SCENES_AT_ONCE, (CHUNK_ON_GPU if plans.is_cuda else CHUNK_ON_CPU) // (count * max(len(block), count))
        )
        for first in range(0, len(plans), step):
            scenes = slice(first, first + step)
            distances = torch.cdist(plans[scenes], plans[scenes], compute_mode="donot_use_mm_for_euclid_dist")
            values = statistic(distances)
            if block_number == 0:
                observed[scenes] = values[:, 0]
            least = observed[scenes] - TIE_TOLERANCE * distances.amax((1, 2))
            as_extreme[scenes] += (values >= least[:, None]).sum(1)
    return observed, as_extreme


def _chamfer(splits: Bool[Tensor, "P N"]) -> Statistic:
    """A plan's distance to the nearest plan of the other set, averaged within each set and then over the two.

    Each plan weighs its neighbours by falling powers of 4, nearest first. One matrix product sums, for every split,
    the weights of those in the other set; the sum's exponent then names the nearest of them.
    """
    count, real_count = splits.shape[1], int(splits[0].sum())
    # The exponent's range must hold two steps a plan.
    real_type, whole_type, mantissa_bits = (
        (torch.float32, torch.int32, 23) if count <= 126 else (torch.float64, torch.int64, 52)
    )
    weights = ((2 * torch.arange(count, 0, -1, dtype=whole_type, device=splits.device)) << mantissa_bits).view(
        real_type
    )
    is_across = (splits.T[:, None] != splits.T[None]).to(real_type)  # [N, N, P]
    shares = 0.5 / torch.where(splits.T, real_count, count - real_count).double()

    def statistic(distances: Tensor) -> Tensor:
        nearest_first, order = distances.transpose(0, 1).sort(dim=2)  # [N, S, N]
        sums = torch.bmm(
            torch.empty_like(order, dtype=real_type).scatter_(2, order, weights.expand_as(order)), is_across
        )
        rank_from_end = sums.view(whole_type).bitwise_right_shift_(mantissa_bits + 1).long()  # [N, S, P], from 1
        nearest = torch.nn.functional.pad(nearest_first, (0, 1)).flip(2).gather(2, rank_from_end)
        return nearest.mul_(shares[:, None]).sum(0)

    return statistic


def _energy(splits: Bool[Tensor, "P N"]) -> Statistic:
    """Twice the mean distance across the sets, less the mean distance within each."""
    real = splits.double()
    signed = real / real[0].sum() - (1 - real) / (1 - real[0]).sum()
    pairs = -(signed[:, :, None] * signed[:, None]).flatten(1).T
    return lambda distances: distances.flatten(1) @ pairs


_STATISTICS = {"chamfer": _chamfer, "energy": _energy}
