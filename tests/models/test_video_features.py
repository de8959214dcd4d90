import pytest
import torch
from transformers import AutoProcessor

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.errors import InputError
from drivegen.models.video_features.i3d import i3d
from drivegen.models.video_features.networks import I3DFeatures, ProbeFeatures, XClipFeatures


@pytest.fixture(scope="module")
def clip(town):
    return next(iter(scene_loader(town, ["clip"], 1))).clip


@torch.no_grad()
def test_i3d_loads_weights_under_the_published_names(clip, tmp_path):
    weights = {name: each for name, each in i3d().state_dict().items() if "num_batches" not in name}
    assert weights["Mixed_4f.b2b.conv3d.weight"].shape == (128, 32, 3, 3, 3)
    assert sum(each.numel() for each in i3d().parameters()) == 12_697_264
    torch.save(weights, tmp_path / "i3d.pt")
    assert I3DFeatures(str(tmp_path / "i3d.pt"))(clip.video[:, :9], clip.valid[:, :9]).shape == (1, 400)
    torch.save({"other": torch.ones(1)}, tmp_path / "other.pt")
    for name, cause in ("other.pt", "tensors are missing"), ("absent.pt", "features=xclip"):
        with pytest.raises(InputError, match=cause):
            I3DFeatures(str(tmp_path / name))


@torch.no_grad()
def test_xclip_gives_what_its_own_processor_leads_to(clip):
    network = XClipFeatures("microsoft/xclip-base-patch32").eval()
    frames = list(clip.video[0, [0, 2, 5, 7, 9, 11, 14, 16]])
    pixels = AutoProcessor.from_pretrained("microsoft/xclip-base-patch32").image_processor(
        [frames], return_tensors="pt"
    )
    expected = network.network.get_video_features(pixels.pixel_values).pooler_output
    assert torch.cosine_similarity(network(clip.video, clip.valid), expected) > 0.999


@torch.no_grad()
def test_the_probes_features_notice_motion_and_skip_missing_frames(clip):
    network, only_last = ProbeFeatures("town_probe"), torch.arange(17)[None] == 16
    moving, still = network(clip.video, clip.valid), network(clip.video * only_last[..., None, None, None], only_last)
    assert still[0, 64:].max() < 1e-4 < moving[0, 64:].mean()
