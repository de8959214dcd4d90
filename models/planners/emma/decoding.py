"""Constrained decoding, in which a scene's samples share one pass over its prompt and one copy of its keys.

B scenes, S samples, P prompt tokens, T answer tokens, N tokens fed at once; H key heads, each of D numbers.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from drivegen.models.planners.emma.grammar import FORBIDDEN, Slot

ATTENTION = "drivegen_shared_prompt"


class SharedCache:
    """Each layer's keys and values: the prompt's once a scene, and the answer's once a sample."""

    def __init__(self, samples: int, answer_length: int) -> None:
        self.samples, self.answer_length, self.written = samples, answer_length, 0
        self.prompts: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        self.answers: dict[nn.Module, Float[Tensor, "2 B H S T D"]] = {}

    def keep_prompt(self, layer: nn.Module, keys: Tensor, values: Tensor) -> None:
        scenes, heads, _, depth = keys.shape
        self.prompts[layer] = keys.to(values.dtype).contiguous(), values.contiguous()
        self.answers[layer] = values.new_empty(2, scenes, heads, self.samples, self.answer_length, depth)

    def attend(
        self, layer: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: Float[Tensor, "B 1 N P+T"]
    ) -> Float[Tensor, "B*S N heads D"]:
        (prompt_keys, prompt_values), answers = self.prompts[layer], self.answers[layer]
        scenes, heads, prompt_length, depth = prompt_keys.shape
        fed, stop = keys.shape[2], self.written + keys.shape[2]

        def by_head(tensor: Tensor) -> Float[Tensor, "B H S rows D"]:
            return tensor.reshape(scenes, self.samples, heads, -1, depth).transpose(1, 2)

        answers[0, ..., self.written : stop, :] = by_head(keys)
        answers[1, ..., self.written : stop, :] = by_head(values)
        rows = by_head(queries).contiguous()
        on_prompt = (rows.flatten(2, 3) @ prompt_keys.mT).unflatten(2, rows.shape[2:4])
        scores = torch.cat([on_prompt, rows @ answers[0, ..., :stop, :].mT], dim=-1)
        weights = (scores.view(scenes, -1, fed, prompt_length + stop) + mask).softmax(-1).view_as(scores)
        mixed = weights[..., prompt_length:] @ answers[1, ..., :stop, :]
        mixed += (weights[..., :prompt_length].flatten(2, 3) @ prompt_values).view_as(mixed)
        return mixed.transpose(1, 2).reshape(scenes * self.samples, -1, fed, depth).transpose(1, 2)


def _attention(
    layer: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Any,
    shared: SharedCache | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Without `shared`, this is transformers' usual attention."""
    if shared is not None:
        if layer in shared.prompts:
            return shared.attend(layer, queries * options["scaling"], keys, values, mask), None
        shared.keep_prompt(layer, keys, values)
    # On a CPU, the fused kernel's backward pass is a third of a training step on sequences as short as ours.
    with sdpa_kernel(SDPBackend.MATH) if queries.is_cpu and queries.requires_grad else nullcontext():
        return sdpa_attention_forward(layer, queries, keys, values, mask, **options)


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


class _Continuations:
    """S answers to each of B prompts, as far as they have been written."""

    def __init__(self, model: PreTrainedModel, prompts: Tensor, lengths: Tensor, cache: SharedCache) -> None:
        self._decoder, self._cache = model.get_decoder(), cache
        hidden = self._decoder(inputs_embeds=prompts, use_cache=False, shared=cache).last_hidden_state
        self.hidden = hidden[torch.arange(len(hidden)), lengths - 1].repeat_interleave(cache.samples, dim=0)
        ticks = torch.arange(prompts.shape[1] + cache.answer_length, device=lengths.device)
        answer = ticks[prompts.shape[1] :, None]
        is_seen = (ticks < lengths[:, None, None, None]) | ((ticks >= prompts.shape[1]) & (ticks <= answer))
        self._mask = torch.where(is_seen, 0, -math.inf)
        self._positions = lengths.repeat_interleave(cache.samples)[:, None] + ticks[: cache.answer_length]
        self._prompt_length = prompts.shape[1]

    def feed(self, tokens: Int[Tensor, "B*S N"]) -> None:
        first, stop = self._cache.written, self._cache.written + tokens.shape[1]
        self.hidden = self._decoder(
            input_ids=tokens,
            attention_mask=self._mask[:, :, first:stop, : self._prompt_length + stop],
            position_ids=self._positions[:, first:stop],
            use_cache=False,
            shared=self._cache,
        ).last_hidden_state[:, -1]
        self._cache.written = stop


def decode(
    model: PreTrainedModel,
    slots: Sequence[Slot],
    temperature: float,
    prompts: Float[Tensor, "B P width"],
    lengths: Int[Tensor, " B"],
    uniforms: Float[Tensor, "B S T"],
) -> Int[Tensor, "B S T"]:
    """Prompts are padded on the right. Each token is drawn with its own uniform number; temperature 0 is greedy."""
    scenes, samples, _ = uniforms.shape
    cache, head = SharedCache(samples, len(slots)), model.get_output_embeddings().weight
    continuations = _Continuations(model, prompts, lengths, cache)
    answers = lengths.new_zeros(scenes * samples, len(slots))
    states = torch.zeros_like(answers[:, 0])
    for place, slot in enumerate(slots):
        choices = torch.zeros_like(states)
        # A token that the grammar fixes needs no pass of its own: it is fed along with its neighbours.
        if len(slot.tokens) > 1:
            if place:
                continuations.feed(answers[:, cache.written : place])
            logits = (continuations.hidden @ head[slot.tokens].T).double()
            logits.masked_fill_(slot.next_state[states] == FORBIDDEN, -math.inf)
            choices = _choose(logits, uniforms[..., place].flatten(), temperature)
        answers[:, place], states = slot.tokens[choices], slot.next_state[states, choices]
    return answers.unflatten(0, (scenes, samples))


def _choose(logits: Float[Tensor, "rows choices"], uniforms: Float[Tensor, " rows"], temperature: float) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1)
    totals = ((logits - logits.amax(-1, keepdim=True)) / temperature).exp().cumsum(-1)
    # The first choice whose total passes the mark, which is never one of weight 0.
    return (totals <= uniforms[:, None] * totals[:, -1:]).sum(-1)
