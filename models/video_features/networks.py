"""conf/features has a file for each. A frame that a clip lacks is stood in for by the nearest one."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.errors import InputError, reading
from drivegen.models.checkpoints import Checkpoint, read_checkpoint, read_torch_file
from drivegen.models.generator.frames import Video, to_pixels, to_video
from drivegen.models.probe import Probe
from drivegen.models.video_features.i3d import SIDE, i3d

I3D_FILE, I3D_LEAST_FRAMES = "i3d_pretrained_400.pt", 9


class I3DFeatures(nn.Module):
    name = "I3D"

    def __init__(self, weights: str) -> None:
        super().__init__()
        remedy = f"Give features.weights= the path of {I3D_FILE}, or use features=xclip."
        with reading(weights, "I3D's weights", remedy):
            path = Path(weights).expanduser()
            if not path.is_file() and not path.suffix:
                path = Path(hf_hub_download(weights, I3D_FILE))
            state = read_torch_file(path)
            self.network = i3d()
            # Files from before PyTorch counted batches lack these.
            counters = {name: each for name, each in self.network.state_dict().items() if "num_batches" in name}
            Checkpoint(path, {}, counters | state).load_into(self.network)

    def forward(self, pixels: Tensor, valid: Tensor) -> Tensor:
        if pixels.shape[1] < I3D_LEAST_FRAMES:
            raise InputError(f"I3D needs clips of {I3D_LEAST_FRAMES} frames or more. Use features=xclip.")
        return self.network(_resized(to_video(pixels, valid), SIDE).transpose(1, 2)).mean(dim=(2, 3, 4))


class XClipFeatures(nn.Module):
    def __init__(self, weights: str) -> None:
        from transformers import AutoImageProcessor, XCLIPModel

        super().__init__()
        self.name = Path(weights).name
        with reading(weights, "an X-CLIP model", "Give features.weights= its name on Hugging Face, or its folder."):
            self.network: Any = XCLIPModel.from_pretrained(weights, use_safetensors=True)
            self.processor = AutoImageProcessor.from_pretrained(weights)

    def forward(self, pixels: Tensor, valid: Tensor) -> Tensor:
        frames = torch.linspace(0, pixels.shape[1] - 1, self.network.config.vision_config.num_frames).round().long()
        clips = [list(clip) for clip in to_pixels(to_video(pixels, valid)[:, frames]).cpu()]
        video = self.processor(clips, return_tensors="pt").pixel_values.to(pixels.device)
        return self.network.get_video_features(video).pooler_output


class ProbeFeatures(nn.Module):
    """The mean of the probe's deepest features, and how much they change from frame to frame."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.name, self.network = Path(weights).stem, read_checkpoint(weights).build_a(Probe)

    def forward(self, pixels: Tensor, valid: Tensor) -> Tensor:
        frames = pixels if valid.all() else to_pixels(to_video(pixels, valid))
        features = self.network.encode(frames.flatten(0, 1))[-1].unflatten(0, pixels.shape[:2])
        return torch.cat([features.mean(dim=(1, 3, 4)), features.diff(dim=1).abs().mean(dim=(1, 3, 4))], dim=1)


def _resized(video: Video, side: int) -> Video:
    return functional.interpolate(video.flatten(0, 1), (side, side), mode="bilinear").unflatten(0, video.shape[:2])
