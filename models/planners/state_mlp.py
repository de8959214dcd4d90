"""Small planners on privileged state, trained by the dozen for `drivegen align`. N examples, F features."""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from drivegen.datamodules.errors import check_number
from drivegen.datamodules.scene.log import FUTURE_FRAMES
from drivegen.datamodules.scene.planner import Present

BATCH_SIZE, LEARNING_RATE = 128, 2e-3
STATUS_WIDTH = 2
# A step of the output layer, in metres and radians.
UNITS = 10.0, 10.0, 0.5


class Examples(NamedTuple):
    """In such an order that a first share of them holds few drives, as a smaller dataset would."""

    surroundings: Float[Tensor, "N F"]
    plans: Float[Tensor, "N 10 3"]


class StateMLP(nn.Module):
    privileged = True

    def __init__(self, examples: Examples, width: int, reads_status: bool) -> None:
        super().__init__()
        deviation, mean = torch.std_mean(examples.surroundings, dim=0, correction=0)
        self.mean, self.scale = nn.Buffer(mean), nn.Buffer(1 / (deviation + 0.1))
        self.scale[:STATUS_WIDTH] *= reads_status
        self.units = nn.Buffer(torch.tensor(UNITS))
        self.layers = nn.Sequential(
            nn.Linear(len(mean), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, FUTURE_FRAMES * 3),
        )

    def forward(self, surroundings: Float[Tensor, "N F"]) -> Float[Tensor, "N 10 3"]:
        return self.layers((surroundings - self.mean) * self.scale).unflatten(1, (-1, 3)) * self.units

    @torch.no_grad()
    def drive(self, present: Present) -> np.ndarray:
        return self(torch.from_numpy(present.surroundings())).numpy()


def snapshots(
    examples: Examples, steps: Sequence[int], width: int, data_share: float, reads_status: bool, seed: int
) -> Iterator[StateMLP]:
    """One training run by imitation, as it stands after each of `steps`, fewest first."""
    check_number("width", width, 1, 4096, whole=True)
    check_number("data_share", data_share, 0.0001, 1)
    examples = Examples(*(each[: max(round(len(each) * data_share), 1)] for each in examples))
    random, planner = torch.Generator().manual_seed(seed), StateMLP(examples, width, reads_status)
    # From its own generator, since several train at once.
    for layer in (each for each in planner.layers if isinstance(each, nn.Linear)):
        nn.init.kaiming_uniform_(layer.weight, 5**0.5, generator=random)
        nn.init.zeros_(layer.bias)
    optimizer = torch.optim.Adam(planner.parameters(), LEARNING_RATE, fused=True)
    for step in range(1, max(steps) + 1):
        rows = torch.randint(len(examples.plans), (BATCH_SIZE,), generator=random)
        optimizer.zero_grad()
        ((planner(examples.surroundings[rows]) - examples.plans[rows]) / planner.units).abs().mean().backward()
        optimizer.step()
        if step in steps:
            yield copy.deepcopy(planner)
