"""The vision-language model that the planner starts from: one of transformers', by its name or folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    AutoTokenizer,
    ImageProcessingMixin,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from drivegen.datamodules.errors import InputError


class Family(NamedTuple):
    """How a family of models is shown one picture."""

    before: str  # the text around the picture's tokens
    after: str
    has_tile_axis: bool


_IDEFICS = Family("<fake_token_around_image><global-img>", "<fake_token_around_image>", has_tile_axis=True)
FAMILIES = {"idefics3": _IDEFICS, "smolvlm": _IDEFICS, "llava": Family("", "", has_tile_axis=False)}
# Decoding needs plain causal attention. And some encoders, timm's for one, fetch whatever their config names.
DECODERS = "llama", "qwen2", "qwen3"
ENCODERS = "idefics3", "idefics3_vision", "smolvlm_vision", "clip_vision_model", "siglip_vision_model"


class Base(NamedTuple):
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    mean: Sequence[float]  # of the pixels that its encoder expects
    deviation: Sequence[float]


def named_base(name: str) -> Base:
    """With random weights. Only settings and the vocabulary are fetched, and no code."""
    with _fetching(name):
        config = _config(name)
        tokenizer = AutoTokenizer.from_pretrained(name, config=config, trust_remote_code=False)
        pixels, _ = ImageProcessingMixin.get_image_processor_dict(name)
        return Base(from_config(config), tokenizer, pixels["image_mean"], pixels["image_std"])


def from_config(config: PreTrainedConfig) -> PreTrainedModel:
    return AutoModelForImageTextToText.from_config(config, **_SAFELY)


def pretrained_weights(name: str) -> dict[str, Tensor]:
    # Its bar fills a log file with hundreds of lines.
    logging.disable_progress_bar()
    with _fetching(name):
        model = AutoModelForImageTextToText.from_pretrained(name, config=_config(name), use_safetensors=True, **_SAFELY)
    return model.state_dict()


# A config may name an attention kernel on the hub, which transformers would fetch and run.
_SAFELY: dict[str, Any] = {"trust_remote_code": False, "attn_implementation": "sdpa", "dtype": torch.float32}


def _config(name: str) -> PreTrainedConfig:
    settings, _ = PreTrainedConfig.get_config_dict(name)
    for part, kinds in (
        (settings, tuple(FAMILIES)),
        (settings.get("text_config") or {}, DECODERS),
        (settings.get("vision_config") or {}, ENCODERS),
    ):
        if (kind := part.get("model_type")) not in kinds:
            raise InputError(f"model.base {name} is built on {kind}. Give a model built on one of {', '.join(kinds)}.")
        if part.get("quantization_config") or part.get("use_sliding_window"):
            raise InputError(f"model.base {name} is quantized or has a sliding window. Give a model with neither.")
    return AutoConfig.for_model(**settings)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model.base {name} could not be loaded ({cause}). "
            "Give a model's name on Hugging Face and check the connection, or give a folder that holds the model."
        ) from error
