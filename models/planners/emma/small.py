"""A base small enough to train from nothing on a CPU: transformers' LLaVA and Llama around a convolutional encoder."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers import (
    AutoConfig,
    AutoModel,
    LlamaConfig,
    LlavaConfig,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import BaseModelOutputWithPooling

from drivegen.datamodules.errors import check_number
from drivegen.models.layers import normed_convolution
from drivegen.models.planners.emma import collage
from drivegen.models.planners.emma.base import Base, from_config
from drivegen.models.planners.emma.vocabulary import IMAGE_TOKEN, SmoothNumbers, word_tokenizer

FRAME_PIXELS = 128
# The rows around the horizon. Above are sky and buildings, and below is road that it is too late to steer for.
ROWS = slice(48, 96)
HEAD_WIDTH = 32


class FrameEncoderConfig(PreTrainedConfig):
    model_type = "drivegen_frame_encoder"

    channels: int = 32
    hidden_size: int = 256
    image_size: int = collage.SIDE * FRAME_PIXELS


class FrameEncoder(PreTrainedModel):
    """Makes one token of each frame of a collage."""

    config: FrameEncoderConfig
    main_input_name = "pixel_values"
    _supports_sdpa = True

    def __init__(self, config: FrameEncoderConfig) -> None:
        super().__init__(config)
        narrow, middle, wide = (config.channels * factor for factor in (1, 2, 3))
        self.fine = nn.Sequential(
            normed_convolution(3, narrow, 4, stride=4),
            _Residual(narrow),
            normed_convolution(narrow, middle, 3, stride=2),
            _Residual(middle),
        )
        self.coarse = nn.Sequential(
            normed_convolution(middle, wide, 3, stride=2),
            _Residual(wide),
            nn.Flatten(),
            nn.Linear(wide * (ROWS.stop - ROWS.start) * FRAME_PIXELS // 16**2, config.hidden_size),
            nn.LayerNorm(config.hidden_size),
            nn.GELU(),
        )
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """torch's own suit a convolutional network."""

    def forward(self, pixel_values: Float[Tensor, "scenes 3 384 384"], **_: Any) -> BaseModelOutputWithPooling:
        frames = collage.frames_of(pixel_values)[..., ROWS, :].flatten(0, 1)
        tokens = self.coarse(self.fine(frames.contiguous(memory_format=torch.channels_last)))
        tokens = tokens.unflatten(0, (-1, collage.FRAMES))
        return BaseModelOutputWithPooling(last_hidden_state=tokens, hidden_states=(tokens,))


AutoConfig.register(FrameEncoderConfig.model_type, FrameEncoderConfig)
AutoModel.register(FrameEncoderConfig, FrameEncoder)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            normed_convolution(channels, channels, 3), normed_convolution(channels, channels, 3)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.layers(inputs)


def small_base(channels: int, width: int, layers: int) -> Base:
    check_number("model.base.channels", channels, 1, 256, whole=True)
    check_number("model.base.width", width, HEAD_WIDTH, 2048, whole=True)
    check_number("model.base.layers", layers, 1, 32, whole=True)
    tokenizer = word_tokenizer()
    decoder = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // HEAD_WIDTH,
        head_dim=HEAD_WIDTH,
        # Sequences are a few dozen tokens long.
        rope_parameters={"rope_type": "default", "rope_theta": 100.0},
        initializer_range=0.05,
        bos_token_id=None,
        eos_token_id=None,
    )
    config = LlavaConfig(
        vision_config=FrameEncoderConfig(channels=channels, hidden_size=2 * width),
        text_config=decoder,
        image_token_index=tokenizer.get_vocab()[IMAGE_TOKEN],
        vision_feature_select_strategy="full",
        vision_feature_layer=-1,
    )
    model = from_config(config).to(memory_format=torch.channels_last)
    for table in model.get_input_embeddings(), model.get_output_embeddings():
        parametrize.register_parametrization(table, "weight", SmoothNumbers())
    return Base(model, tokenizer, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5))
