"""Pretrained parts from diffusers: video VAEs, and Wan's video transformer tuned with LoRA.

They are read from safetensors in a hub repository or a folder laid out like one. No code comes from there.
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from drivegen.datamodules.errors import InputError, reading
from drivegen.models.generator.conditions import Context
from drivegen.models.generator.frames import FRAMES_PER_LATENT, PIXELS_PER_LATENT, Latents, Video
from drivegen.models.layers import zeroed

REMEDY = "Give a Hugging Face repository or a folder in diffusers' layout, with safetensors weights."
VAES = "AutoencoderKLWan", "AutoencoderKLCogVideoX", "AutoencoderKLHunyuanVideo"
LORA_TARGETS = ["to_q", "to_k", "to_v", "to_out.0", "net.0.proj", "net.2"]
TIMESTEPS = 1000


class PretrainedTokenizer(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.vae = _load(name, "vae", VAES)
        config = self.vae.config
        self.channels = config.get("z_dim") or config.latent_channels
        factors = [
            config.get(f"scale_factor_{axis}") or config.get(f"{axis}_compression_ratio")
            for axis in ("temporal", "spatial")
        ]
        if factors[0] != FRAMES_PER_LATENT or factors[1] not in (None, PIXELS_PER_LATENT):
            raise InputError(
                f"{name}: its VAE compresses by {factors}. Give one that does by 4 in time and 8 in space."
            )
        self.register_buffer("mean", torch.tensor(config.get("latents_mean") or 0.0), persistent=False)
        self.register_buffer(
            "deviation", torch.tensor(config.get("latents_std") or 1 / config.scaling_factor), persistent=False
        )
        _keep_only_trained(self)

    def encode(self, video: Video) -> Latents:
        return (self.vae.encode(video.transpose(1, 2)).latent_dist.mode().movedim(1, -1) - self.mean) / self.deviation

    def decode(self, latents: Latents) -> Video:
        return self.vae.decode((latents * self.deviation + self.mean).movedim(-1, 1)).sample.transpose(1, 2)


class Prepared(NamedTuple):
    tokens: Tensor
    pooled: Tensor
    sketch: Tensor | None


class Wan(nn.Module):
    """Conditions stand where Wan reads text, and are pooled onto its time embedding. Sketches add to its patches."""

    def __init__(self, name: str, rank: int, condition_width: int, channels: int, sketch_channels: int) -> None:
        from peft import LoraConfig

        super().__init__()
        self.wan = wan = _load(name, "transformer", ("WanTransformer3DModel",))
        if wan.config.in_channels != channels:
            raise InputError(
                f"{name}: reads {wan.config.in_channels} channels, not the tokenizer's {channels}. "
                "Give a text-to-video model and its own VAE."
            )
        wan.add_adapter(LoraConfig(r=rank, lora_alpha=rank, target_modules=LORA_TARGETS))
        wan.enable_gradient_checkpointing()
        width, patch = wan.patch_embedding.out_channels, wan.patch_embedding.kernel_size
        self.tokens, self.pooled = (
            nn.Linear(condition_width, wan.config.text_dim),
            zeroed(nn.Linear(condition_width, width)),
        )
        self.sketch = zeroed(nn.Conv3d(sketch_channels, width, patch, patch)) if sketch_channels else None
        _keep_only_trained(self)

    def prepare(self, context: Context, sketches: Latents | None) -> Prepared:
        sketch = None if self.sketch is None or sketches is None else self.sketch(sketches.movedim(-1, 1))
        # Wan pads its text with zeros too, and masks nothing.
        return Prepared(self.tokens(context.tokens) * context.valid[..., None], self.pooled(context.pooled), sketch)

    def forward(self, noisy: Latents, level: Float[Tensor, " B"], prepared: Prepared) -> Latents:
        with (
            _adding(self.wan.condition_embedder.time_embedder, prepared.pooled),
            _adding(self.wan.patch_embedding, prepared.sketch),
        ):
            return self.wan(noisy.movedim(-1, 1), level * TIMESTEPS, prepared.tokens).sample.movedim(1, -1).float()


def _adding(layer: nn.Module, extra: Tensor | None) -> Any:
    return layer.register_forward_hook(lambda _, __, output: output if extra is None else output + extra)


def _load(name: str, folder: str, kinds: tuple[str, ...]) -> Any:
    import diffusers

    with reading(f"{name}/{folder}", "a pretrained model", REMEDY):
        kind = getattr(diffusers, kinds[0]).load_config(name, subfolder=folder)["_class_name"]
        if kind not in kinds:
            raise ValueError(f"it holds a {kind}, and not one of {', '.join(kinds)}")
        return (
            getattr(diffusers, kind).from_pretrained(name, subfolder=folder, use_safetensors=True).requires_grad_(False)
        )


def _keep_only_trained(network: nn.Module) -> None:
    """Checkpoints then hold megabytes and not gigabytes: the rest is read from where it came from."""
    trained = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
    frozen = network.state_dict().keys() - trained

    def on_save(_: nn.Module, state: dict[str, Tensor], prefix: str, __: object) -> None:
        for name in frozen:
            del state[prefix + name]

    def on_load(_: nn.Module, keys: Any) -> None:
        keys.missing_keys[:] = [key for key in keys.missing_keys if not key.endswith(tuple(frozen))]

    network.register_state_dict_post_hook(on_save)
    network.register_load_state_dict_post_hook(on_load)
