"""The small base's tokens: one for each word, so that an answer is 20, with near numbers embedded alike."""

import re

import torch
from jaxtyping import Float
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from drivegen.models.planners.emma.text import ACCELERATION, BEARING, PROMPT, ROUTES, SPEED

IMAGE_TOKEN = "<image>"
WORDS = [IMAGE_TOKEN, *re.findall(r" \w+:", PROMPT), *ROUTES]
# A distance is spelt as a speed is.
NUMBERS = SPEED, BEARING, ACCELERATION
# A number's embedding is a sum of bumps this many values apart, each with its weight.
BUMPS = {2: 0.5, 6: 0.7, 18: 1.0, 54: 1.0}


def word_tokenizer() -> PreTrainedTokenizerFast:
    words = [*WORDS, *(word for quantity in NUMBERS for word in quantity.words())]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


class SmoothNumbers(nn.Module):
    """Parametrizes a table with a row for each token, so that what is learnt of a number holds for its neighbours.

    A few thousand scenes are too few to learn each row apart, and noisy rows would make greedy plans jitter.
    """

    basis: Float[Tensor, "tokens bumps"]

    def __init__(self) -> None:
        super().__init__()
        blocks = [_bumps(len(quantity.values())) for quantity in NUMBERS]
        self.register_buffer("basis", torch.block_diag(2 * torch.eye(len(WORDS)), *blocks), persistent=False)

    def forward(self, weights: Float[Tensor, "bumps width"]) -> Float[Tensor, "tokens width"]:
        with torch.autocast(weights.device.type, enabled=False):
            return self.basis @ weights

    def right_inverse(self, table: Tensor) -> Tensor:
        """Only ever given a random table, of which any rows are as good a start as others."""
        return table[: self.basis.shape[1]].clone()


def _bumps(count: int) -> Tensor:
    values, columns = torch.arange(count)[:, None], []
    for spacing, weight in BUMPS.items():
        offsets = (values - torch.arange(0, count + spacing - 1, spacing)) / spacing
        # Cut off, since products of the far tails' denormal numbers are slow.
        columns.append(weight * (-offsets.square() / 2).exp() * (offsets.abs() < 5))
    return torch.cat(columns, dim=1)
