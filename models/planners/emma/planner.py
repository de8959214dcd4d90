"""The planner. B scenes, S samples, L tokens of text, F tokens of a picture, W the decoder's width."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.log import FUTURE_FRAMES
from drivegen.datamodules.scene.planner import EgoHistory, Observation
from drivegen.datamodules.seeds import scene_random
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.cpu.layers import fold_batch_norms
from drivegen.models.learning import Cache, fingerprint, require
from drivegen.models.planners.emma.base import FAMILIES, named_base, pretrained_weights
from drivegen.models.planners.emma.collage import collage, resized
from drivegen.models.planners.emma.decoding import ATTENTION, decode
from drivegen.models.planners.emma.grammar import waypoint_slots
from drivegen.models.planners.emma.headings import with_headings
from drivegen.models.planners.emma.quick_layers import prepack_linear_layers
from drivegen.models.planners.emma.small import small_base
from drivegen.models.planners.emma.text import read_waypoints, write_prompts, write_waypoints
from drivegen.models.planners.emma.tuning import load_beneath_adapters, make_plain, tune_adapters, tune_fully
from drivegen.models.planners.learned import LearnedPlanner

# Bounds the memory of keys and values: 2.4 GB for SmolVLM-256M.
ANSWERS_AT_ONCE = 512


class EMMA(LearnedPlanner):
    """conf/model/emma.yaml and emma_small.yaml explain the settings."""

    sensors = ("clip",)
    pixel_mean: Tensor
    pixel_deviation: Tensor

    def __init__(
        self,
        base: str | Mapping[str, int] = "HuggingFaceTB/SmolVLM-256M-Instruct",
        encoder: str | None = None,
        tuning: str = "full",
        lora_rank: int = 16,
        cache_features: bool = True,
        feature_dropout: float = 0.0,
        **training: Any,
    ) -> None:
        super().__init__(poses=FUTURE_FRAMES, **training)
        require("tuning", tuning, ("full", "lora"))
        check_number("model.lora_rank", lora_rank, 1, 1024, whole=True)
        check_number("model.feature_dropout", feature_dropout, 0, 0.9)
        self.base, self.encoder_path = base, encoder
        self.cache_features, self.feature_dropout = cache_features, feature_dropout
        parts = named_base(base) if isinstance(base, str) else small_base(**base)
        self.network: Any = parts.model
        self.tokenizer = parts.tokenizer
        for name, colors in ("pixel_mean", parts.mean), ("pixel_deviation", parts.deviation):
            # A whole row of pixels, laid out as a collage's, for arithmetic is slow on runs of three numbers.
            row = 255 * torch.tensor(colors).repeat(1, self.network.config.vision_config.image_size, 1)
            self.register_buffer(name, row.movedim(-1, 0), persistent=False)
        self.family, self.slots = FAMILIES[self.network.config.model_type], waypoint_slots(self.tokenizer) * self.poses
        self.network.get_decoder().config._attn_implementation = ATTENTION
        if tuning == "full":
            tune_fully(self.network)
        else:
            tune_adapters(self.network, lora_rank)

    def plan(self, observation: Observation) -> Float[Tensor, "B 10 3"]:
        return self.plans_of(self.greedy_answers(observation)[:, None])[:, 0]

    def sample(
        self, observation: Observation, samples: int, temperature: float, seed: int
    ) -> Float[Tensor, "B S 10 3"]:
        uniforms = [
            scene_random(seed, token, "emma").random((samples, len(self.slots))) for token in observation.tokens
        ]
        return self.plans_of(self._answers(observation, torch.from_numpy(np.stack(uniforms)), temperature))

    def greedy_answers(self, observation: Observation) -> Int[Tensor, "B L"]:
        return self._answers(observation, torch.zeros(len(observation.tokens), 1, len(self.slots)), 0)[:, 0]

    def plans_of(self, answers: Int[Tensor, "B S L"]) -> Float[Tensor, "B S 10 3"]:
        texts = self.tokenizer.decode(answers.flatten(0, 1).tolist(), clean_up_tokenization_spaces=False)
        plans = with_headings(np.stack([read_waypoints(text) for text in texts]))
        return torch.from_numpy(plans).float().unflatten(0, answers.shape[:2]).to(self.device)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Cross-entropy on the tokens of those waypoints that the log has."""
        features = self.features(batch) if batch.cached is None else batch.cached.float()
        features = functional.dropout(features, self.feature_dropout, self.training)
        prompts = self.prompt_ids(batch.ego, features.shape[1])
        answers = self._ids(write_waypoints(batch.future.poses[..., :2].cpu().numpy()))
        known = (batch.future.valid.sum(1) * len(self.slots) // self.poses).tolist()
        ids = self._padded([prompt + answer for prompt, answer in zip(prompts, answers, strict=True)])
        places = torch.arange(1, ids.shape[1], device=self.device) - self._lengths(prompts)[:, None]
        is_answer = (places >= 0) & (places < torch.tensor(known, device=self.device)[:, None])
        hidden = self.network.get_decoder()(inputs_embeds=self._embedded(ids[:, :-1], features), use_cache=False)
        logits = self.network.get_output_embeddings()(hidden.last_hidden_state[is_answer])
        total = functional.cross_entropy(logits.float(), ids[:, 1:][is_answer], reduction="sum")
        return {"answer": total / max(len(logits), 1)}

    def pixels(self, seen: Observation | Batch) -> Tensor:
        assert seen.clip is not None
        pictures = resized(collage(seen.clip), self.network.config.vision_config.image_size)
        pixels = pictures.sub_(self.pixel_mean).div_(self.pixel_deviation)
        return pixels[:, None] if self.family.has_tile_axis else pixels

    @torch.no_grad()
    def features(self, seen: Observation | Batch) -> Float[Tensor, "B F W"]:
        return torch.stack(list(self.network.get_image_features(self.pixels(seen), return_dict=True).pooler_output))

    def prompt_ids(self, ego: EgoHistory[Tensor], picture_tokens: int) -> list[list[int]]:
        prompts = write_prompts(EgoHistory(*(each.cpu().numpy() for each in ego)))
        before, after, *texts = self._ids([self.family.before, self.family.after, *prompts])
        start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        picture = [*start, *before, *[self.network.config.image_token_id] * picture_tokens, *after]
        return [picture + text for text in texts]

    def fetch_pretrained(self) -> None:
        if isinstance(self.base, str):
            load_beneath_adapters(self.network, pretrained_weights(self.base))
        elif self.encoder_path is None:
            raise InputError(
                "model.encoder must be given, as the small base has no pretrained vision encoder. "
                "Give a checkpoint of experiment=town_emma_encoder, or town_emma."
            )
        if self.encoder_path is not None:
            checkpoint, encoder = read_checkpoint(self.encoder_path), self._encoder()
            weights = {name.removeprefix("network.model."): each for name, each in checkpoint.weights.items()}
            weights = {name: each for name, each in weights.items() if name.partition(".")[0] in encoder}
            checkpoint._replace(weights=weights).load_into(encoder)

    def cache(self) -> Cache | None:
        if not self.cache_features:
            return None
        return Cache(f"emma-{fingerprint(self._encoder())}", self.features, self.sensors)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Batch norms would go on learning in the frozen encoder.
        self._encoder().eval()
        return self

    def freeze_for_planning(self, device: torch.device, precision: str) -> None:
        make_plain(self.network)
        super().freeze_for_planning(device, precision)
        if not isinstance(self.base, str):
            fold_batch_norms(self.network)
        if device.type == "cpu" and precision == "32-true":
            prepack_linear_layers(self.network)

    @torch.no_grad()
    def _answers(self, seen: Observation, uniforms: Float[Tensor, "B S L"], temperature: float) -> Int[Tensor, "B S L"]:
        features = self.features(seen)
        prompts = self.prompt_ids(seen.ego, features.shape[1])
        inputs = self._embedded(self._padded(prompts), features), self._lengths(prompts), uniforms.to(self.device)
        slots, scenes = [slot.to(self.device) for slot in self.slots], max(ANSWERS_AT_ONCE // uniforms.shape[1], 1)
        parts = zip(*(each.split(scenes) for each in inputs), strict=True)
        return torch.cat([decode(self.network, slots, temperature, *part) for part in parts])

    def _encoder(self) -> nn.ModuleDict:
        """All that lies between the pixels and the decoder."""
        decoder = self.network.get_decoder()
        return nn.ModuleDict({name: part for name, part in self.network.model.named_children() if part is not decoder})

    def _embedded(self, ids: Int[Tensor, "B L"], features: Float[Tensor, "B F W"]) -> Float[Tensor, "B L W"]:
        text = self.network.get_input_embeddings()(ids)
        first = int((ids[0] == self.network.config.image_token_id).int().argmax())
        return torch.cat([text[:, :first], features.to(text.dtype), text[:, first + features.shape[1] :]], dim=1)

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False).input_ids

    def _padded(self, rows: Sequence[Sequence[int]]) -> Int[Tensor, "B L"]:
        """On the right, where causal attention never looks."""
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)

    def _lengths(self, rows: Sequence[Sequence[int]]) -> Int[Tensor, " B"]:
        return torch.tensor([len(row) for row in rows], device=self.device)
