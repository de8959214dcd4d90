"""Drive&Gen's generator: latent video diffusion under a scene's layout, ego motion, sun and weather.

Shape letters are those of `frames.py`.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError, check_number
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.conditions import (
    EGO,
    ConditionEncoder,
    Given,
    Setting,
    randomly_dropped,
    without,
)
from drivegen.models.generator.frames import Latents, Pixels, Video, grouped, to_pixels, to_video
from drivegen.models.generator.pretrained import PretrainedTokenizer, Wan
from drivegen.models.generator.sampling import Sampling, denoise, scene_noise, training_levels, with_shared_part
from drivegen.models.generator.shape import Shape
from drivegen.models.generator.sketches import (
    Drawn,
    box_cover,
    draw_sketches,
    encoded_sketches,
    shown_channels,
    shown_sketches,
)
from drivegen.models.generator.tokenizer import SmallTokenizer
from drivegen.models.generator.transformer import Transformer
from drivegen.models.learning import Cache, Learner, fingerprint, require

STANDING_WITHIN_M = 0.1


class Generator(Learner):
    """conf/model/generator.yaml explains the settings."""

    sensors = ("clip",)
    optional_parts = ("refiner",)

    def __init__(
        self,
        shape: Mapping[str, int] | None = None,
        vae: str | None = None,
        tokenizer: Mapping[str, int] | None = None,
        tokenizer_checkpoint: str = "town_generator",
        wan: str | None = None,
        lora_rank: int = 32,
        time: str = "sun",
        sketches: bool = True,
        box_weight: float = 6,
        drop: float = 0.1,
        shared_noise: float = 0.5,
        ema_decay: float = 0.999,
        cache_latents: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(**training)
        require("time", time, ("sun", "clock"))
        for name, share in ("drop", drop), ("shared_noise", shared_noise), ("ema_decay", ema_decay):
            check_number(f"model.{name}", share, 0, 0.99999)
        self.shape, self.vae, self.tokenizer_checkpoint = Shape(**shape or {}), vae, tokenizer_checkpoint
        self.sketches, self.box_weight, self.drop, self.shared_noise = sketches, box_weight, drop, shared_noise
        self.wan, self.has_pretrained_parts = wan, bool(vae or wan)
        self.ema_decay, self.cache_latents = ema_decay, cache_latents
        self.tokenizer = PretrainedTokenizer(vae) if vae else SmallTokenizer(**tokenizer or {})
        self.tokenizer.requires_grad_(False)
        self.encoder = ConditionEncoder(self.shape, reads_sun=time == "sun")
        channels = self.tokenizer.channels, shown_channels(self.tokenizer.channels) * sketches
        self.backbone = (
            Wan(wan, lora_rank, self.shape.condition_width, *channels) if wan else Transformer(self.shape, *channels)
        )
        self.target_fields = (*Setting._fields, "sketches") if sketches else Setting._fields

    def generate(
        self, tokens: Sequence[str], setting: Setting, sampling: Sampling, dropped: Sequence[str] = ()
    ) -> Pixels:
        given, drawn = without(self.encoder.known(setting), dropped), self.draw(setting)
        video = self.decode(self.denoised(tokens, setting, sampling, given, drawn), setting, given, drawn)
        if not video.isfinite().all():
            raise InputError(
                f"The video of {tokens[0]}'s batch is not finite. Give precision=32-true, or less guidance."
            )
        return to_pixels(video) * setting.frames[:, :, None, None, None]

    def denoised(
        self, tokens: Sequence[str], setting: Setting, sampling: Sampling, given: Given, drawn: Drawn | None
    ) -> Latents:
        sketches = self.encode_sketches(drawn, setting)
        shown = self.prepare(setting, sketches, given)
        blind = None if sampling.guidance == 1 else self.prepare(setting, sketches, torch.zeros_like(given))

        def velocity(noisy: Latents, level: Tensor) -> Latents:
            guided = self.backbone(noisy, level, shown)
            return guided if blind is None else self.backbone(noisy, level, blind).lerp(guided, sampling.guidance)

        noise = scene_noise(tokens, sampling.seed, self.noise_shape).to(self.device)
        # Few training clips stand still, so the network would let the scenery drift. One noise for all frames holds it.
        stands = given[:, EGO] & (setting.rig.poses[..., :2].norm(dim=-1).amax(dim=1) < STANDING_WITHIN_M)
        noise = with_shared_part(noise, self.shared_noise).where(~stands.view(-1, 1, 1, 1, 1), noise[:, :1])
        return denoise(velocity, noise, sampling.steps)

    def decode(self, latents: Latents, setting: Setting, given: Given, drawn: Drawn | None) -> Video:
        return self.tokenizer.decode(latents)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        setting, (latents, sketches) = setting_of(batch), self._latents_and_sketches(batch)
        given = self.encoder.known(setting)
        given = randomly_dropped(given, self.drop) if self.training else given
        noise, level = self._noise(len(latents)), training_levels(len(latents), self.device)
        noisy = latents.lerp(noise, level.view(-1, 1, 1, 1, 1))
        velocity = self.backbone(noisy, level, self.prepare(setting, sketches, given))
        errors = (velocity - (noise - latents)).square().mean(dim=-1)
        weights = grouped(setting.rig.valid).any(dim=2)[..., None, None].expand_as(errors).float()
        if sketches is not None:
            weights = weights * (1 + (self.box_weight - 1) * box_cover(sketches))
        return {"velocity": (errors * weights).sum() / weights.sum()}

    def preview(self, batch: Batch) -> Pixels:
        """The real video as the tokenizer gives it back, beside a generated one."""
        generated = self.generate(batch.tokens, setting_of(batch), Sampling())
        return torch.cat([to_pixels(self.tokenizer.decode(self._latents_and_sketches(batch)[0])), generated], dim=-1)

    def prepare(self, setting: Setting, sketches: Latents | None, given: Given) -> Any:
        """All the work on the conditions, which is the same at every step."""
        if sketches is not None:
            sketches = shown_sketches(sketches, setting, given)
        return self.backbone.prepare(self.encoder(setting, given), sketches)

    def draw(self, setting: Setting) -> Drawn | None:
        return draw_sketches(setting, self.shape.clip[1:]) if self.sketches else None

    def encode_sketches(self, drawn: Drawn | None, setting: Setting) -> Latents | None:
        return None if drawn is None else encoded_sketches(drawn, setting, self.tokenizer.encode)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        frames, *size = self.shape.latents
        return frames + 1, *size, self.tokenizer.channels

    def check_dataset(self, dataset: Dataset) -> None:
        clip = dataset.manifest.config.get("clip")
        if clip and (size := (clip["frames"], clip["height"], clip["width"])) != self.shape.clip:
            raise InputError(
                f"{dataset.folder}: its clips' frames, height and width are {size}, not {self.shape.clip}. "
                "Prepare it with the generator's, or train with other model.shape.clip_*."
            )

    def fetch_pretrained(self) -> None:
        if not self.vae:
            read_checkpoint(self.tokenizer_checkpoint).part("tokenizer").load_into(self.tokenizer)

    def cache(self) -> Cache | None:
        if not self.cache_latents:
            return None
        tokenizer = f"{zlib.crc32(self.vae.encode()):08x}" if self.vae else fingerprint(self.tokenizer)
        key, fields = f"latents-{tokenizer}{'-sketched' * self.sketches}", (*self.sensors, *self.target_fields)
        return Cache(key, self._encode, fields, Setting._fields)

    def configure_callbacks(self) -> list[Callback]:
        def average(means: list[Tensor], weights: list[Tensor], count: Tensor) -> None:
            # A short memory at first, or a short run would end near its random start.
            torch._foreach_lerp_(means, weights, 1 - min(self.ema_decay, (1 + int(count)) / (10 + int(count))))

        return [WeightAveraging(use_buffers=False, multi_avg_fn=average)] if self.ema_decay else []

    def train(self, mode: bool = True) -> "Generator":
        super().train(mode)
        self.tokenizer.eval()
        return self

    def _noise(self, scenes: int) -> Latents:
        return with_shared_part(torch.randn(scenes, *self.noise_shape, device=self.device), self.shared_noise)

    def _latents_and_sketches(self, batch: Batch) -> tuple[Latents, Latents | None]:
        encoded, channels = (
            self._encode(batch) if batch.cached is None else batch.cached,
            self.tokenizer.channels,
        )
        return encoded[..., :channels], encoded[..., channels:] if self.sketches else None

    @torch.no_grad()
    def _encode(self, batch: Batch) -> Latents:
        assert batch.clip is not None
        latents, sketches = (
            self.tokenizer.encode(to_video(batch.clip.video, batch.clip.valid)).float(),
            self.encode_sketches(batch.sketches, setting_of(batch)),
        )
        return latents if sketches is None else torch.cat([latents, sketches], dim=-1)


def setting_of(batch: Batch) -> Setting:
    return Setting(batch.rig, batch.layout, batch.conditions)  # type: ignore[arg-type]
