"""Which tokens may come next in an answer, for any tokenizer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from drivegen.datamodules.errors import InputError
from drivegen.models.planners.emma.text import WAYPOINT_WORDS

FORBIDDEN = -1


class Slot(NamedTuple):
    """One place in an answer. A state stands for the tokens of the present word so far; a word starts in state 0."""

    tokens: Int[Tensor, " choices"]
    next_state: Int[Tensor, "states choices"]  # or FORBIDDEN

    def to(self, device: torch.device) -> "Slot":
        return Slot(self.tokens.to(device), self.next_state.to(device))


def waypoint_slots(tokenizer: PreTrainedTokenizerBase) -> list[Slot]:
    """The slots of one waypoint. They admit every word of text.py, spelt as the tokenizer spells it, and no other."""
    slots = []
    for quantity in WAYPOINT_WORDS:
        spellings = tokenizer(quantity.words(), add_special_tokens=False).input_ids
        if len(set(map(len, spellings))) > 1 or len(set(map(tuple, spellings))) < len(spellings):
            raise InputError(
                f"{tokenizer.name_or_path}: its tokenizer does not spell numbers of one width in equally many tokens. "
                "Give a model.base that reads digits one at a time."
            )
        slots += _word_slots(spellings)
    return slots


def _word_slots(spellings: Sequence[Sequence[int]]) -> list[Slot]:
    words = torch.tensor(spellings)
    slots, states = [], torch.zeros(len(words), dtype=torch.long)
    for length in range(1, words.shape[1] + 1):
        tokens, choices = words[:, length - 1].unique(return_inverse=True)
        is_whole = length == words.shape[1]
        following = torch.zeros_like(states) if is_whole else words[:, :length].unique(dim=0, return_inverse=True)[1]
        next_state = torch.full((int(states.max()) + 1, len(tokens)), FORBIDDEN)
        next_state[states, choices] = following
        slots.append(Slot(tokens, next_state))
        states = following
    return slots
