"""A trained generator with a refiner behind it, and how that learns from the generator's own video.

Shape letters are those of `frames.py`.
"""

from functools import cached_property
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.folders import digest
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.conditions import Given, Setting, without
from drivegen.models.generator.critic import criticism
from drivegen.models.generator.frames import Latents, Pixels, Video, nearest_valid, to_pixels
from drivegen.models.generator.generator import Generator, setting_of
from drivegen.models.generator.lessons import lesson_of, parts_of
from drivegen.models.generator.refiner import Refiner
from drivegen.models.generator.sampling import Sampling
from drivegen.models.generator.sketches import Drawn, shown_guides
from drivegen.models.learning import Cache, fingerprint
from drivegen.models.planners.emma.encoder_training import EncoderTraining
from drivegen.models.planners.emma.small import FRAME_PIXELS, ROWS

FRAMES_A_CLIP, FRAMES_A_STEP = 12, 2
DRAFT_STEPS = 2
# Training takes half of each frame's rows, from so many sixteenths of its height: mostly those around the horizon.
FIRST_ROWS = 5, 8, 0, 4, 5, 5, 6, 5, 2, 5, 4, 8
# Batches are small, so the last steps are taken with the statistics that sampling will use.
SETTLED_SHARE = 0.8


class RefinedGenerator(Generator):
    """conf/model/generator_refined.yaml explains the settings."""

    refines = True

    def __init__(self, refiner_width: int = 32, critic: str | None = None, **generator: Any) -> None:
        super().__init__(**generator)
        check_number("model.refiner_width", refiner_width, 1, 512, whole=True)
        if not self.sketches:
            raise InputError("The refiner draws by the sketches. Give model.sketches=true.")
        if critic and self.shape.clip[1:] != (FRAME_PIXELS, FRAME_PIXELS):
            raise InputError(f"A critic reads frames of {FRAME_PIXELS}x{FRAME_PIXELS}. Give model.critic=null.")
        self.requires_grad_(False)
        self.refiner, self.critic_checkpoint = Refiner(refiner_width), critic

    def decode(self, latents: Latents, setting: Setting, given: Given, drawn: Drawn | None) -> Video:
        drafts = super().decode(latents, setting, given, drawn)
        if drawn is None or not self.refines:
            return drafts
        guides = shown_guides(drawn, setting, given)
        return self.refiner(drafts.flatten(0, 1), guides.flatten(0, 1) / 127.5 - 1).view(drafts.shape)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        examples = self._examples(batch) if batch.cached is None else batch.cached
        frames, height = examples[:, torch.randperm(FRAMES_A_CLIP)[:FRAMES_A_STEP]].flatten(0, 1), examples.shape[-2]
        firsts = [height * first // 16 for first in islice(cycle(FIRST_ROWS), len(frames))]
        halves = [frame[:, first : first + height // 2] for frame, first in zip(frames, firsts, strict=True)]
        lesson = lesson_of(torch.stack(halves).contiguous(memory_format=torch.channels_last))
        # A mirrored world is more to learn from.
        sides = [-1] * int(torch.randint(2, ()))
        made = self.refiner(lesson.drafts.flip(sides), lesson.guides.flip(sides)).float().flip(sides)
        losses = lesson.losses(made)
        if self.critic_checkpoint:
            read = [
                (number, slice(None), slice(ROWS.start - first, ROWS.stop - first))
                for number, first in enumerate(firsts)
                if first <= ROWS.start and ROWS.stop <= first + height // 2
            ]
            strips = (torch.stack([each[rows] for rows in read]) for each in (made, lesson.real))
            losses |= criticism(self._critic[0].to(self.device), *strips)
        return losses

    def on_train_batch_start(self, batch: Batch, _: int) -> None:
        self.refiner.train(self.global_step < SETTLED_SHARE * self.trainer.estimated_stepping_batches)

    @cached_property
    def _critic(self) -> list[EncoderTraining]:
        """In a list, which keeps it out of our checkpoints."""
        return [read_checkpoint(str(self.critic_checkpoint)).build_a(EncoderTraining).requires_grad_(False)]

    def preview(self, batch: Batch) -> Pixels:
        """The cached drafts, beside what the refiner makes of them, and the real frames."""
        examples = self._examples(batch) if batch.cached is None else batch.cached
        drafts, guides, real = parts_of(examples.flatten(0, 1))
        return to_pixels(
            torch.cat([drafts, self.refiner(drafts, guides), real], dim=-1).unflatten(0, examples.shape[:2])
        )

    def fetch_pretrained(self) -> None:
        raise InputError("The refiner learns from a trained generator's video. Give that as checkpoint=.")

    def cache(self) -> Cache:
        if self.critic_checkpoint:
            # Now, and not after hours of drafts.
            _ = self._critic
        weights = [fingerprint(part) for part in (self.tokenizer, self.encoder, self.backbone)]
        key = digest([weights, repr(self.shape), self.shared_noise, self.drop, self.vae, self.wan])
        return Cache(f"drafts-{key[:16]}", self._examples, (*self.sensors, *self.target_fields))

    @torch.no_grad()
    def _examples(self, batch: Batch) -> Tensor:
        """Some frames of each clip, as bytes: the draft, its guides and the real frame."""
        assert batch.clip is not None
        assert batch.sketches is not None
        setting = setting_of(batch)
        given = self.encoder.known(setting)
        given = without(given, ["map"]).where(torch.rand(len(given), 1, device=self.device) < self.drop / 2, given)
        drafts = self.tokenizer.decode(
            self.denoised(batch.tokens, setting, Sampling(DRAFT_STEPS), given, batch.sketches)
        )
        usable = batch.clip.valid & setting.layout.annotated & setting.rig.calibrated[:, None]
        if lacking := [token for token, any_is in zip(batch.tokens, usable.any(dim=1), strict=True) if not any_is]:
            raise InputError(
                f"Scene {lacking[0]} has no calibrated picture with boxes to learn from. Give data that has."
            )
        picks = torch.multinomial(usable + 1e-9, FRAMES_A_CLIP, replacement=usable.shape[1] < FRAMES_A_CLIP)
        scenes, frames = torch.arange(len(given), device=self.device)[:, None], nearest_valid(usable).gather(1, picks)
        parts = drafts, shown_guides(batch.sketches, setting, given), batch.clip.video
        draft, guides, real = (each[scenes, frames] for each in parts)
        return torch.cat([to_pixels(draft), guides, real], dim=2)
