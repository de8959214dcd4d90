"""On tiny random models saved in the hub's layout. The real Wan weights have not been tried."""

import diffusers
import pytest
import torch

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.generator.conditions import Context
from drivegen.models.generator.pretrained import PretrainedTokenizer, Wan
from tests.support import TINY_SHAPE


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wan")
    torch.manual_seed(0)
    diffusers.AutoencoderKLWan(base_dim=2, dim_mult=[1, 1, 1, 1], num_res_blocks=1).save_pretrained(folder / "vae")
    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "text_dim": 8, "ffn_dim": 16, "num_layers": 1}
    diffusers.WanTransformer3DModel(**sizes).save_pretrained(folder / "transformer")
    return folder


@torch.no_grad()
def test_latents_are_scaled_as_wans_pipeline_scales_them(hub):
    vae, tokenizer, video = (
        diffusers.AutoencoderKLWan.from_pretrained(hub / "vae"),
        PretrainedTokenizer(str(hub)),
        torch.rand(1, 17, 3, 16, 16),
    )
    mean, deviation = (torch.tensor(vae.config[name]).view(16, 1, 1, 1) for name in ("latents_mean", "latents_std"))
    raw, latents = vae.encode(video.transpose(1, 2)).latent_dist.mean, tokenizer.encode(video)
    assert latents.shape == (1, 5, 2, 2, 16)
    assert latents.movedim(-1, 1).allclose((raw - mean) / deviation, atol=1e-5)
    assert tokenizer.decode(latents).transpose(1, 2).allclose(vae.decode(raw).sample, atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("kind", ["AutoencoderKLCogVideoX", "AutoencoderKLHunyuanVideo"])
def test_other_video_vaes(tmp_path, kind):
    getattr(diffusers, kind)(
        block_out_channels=(4,) * 4, latent_channels=4, layers_per_block=1, norm_num_groups=2
    ).save_pretrained(tmp_path / "vae")
    tokenizer = PretrainedTokenizer(str(tmp_path))
    latents = tokenizer.encode(torch.rand(1, 17, 3, 16, 16))
    assert (latents.shape, tokenizer.decode(latents).shape) == ((1, 5, 2, 2, 4), (1, 17, 3, 16, 16))


@torch.no_grad()
def test_tuning_starts_from_what_wan_predicts(hub):
    ours, theirs = Wan(str(hub), 2, 4, 16, 3), diffusers.WanTransformer3DModel.from_pretrained(hub / "transformer")
    noisy, context = (
        torch.randn(1, 2, 4, 4, 16),
        Context(torch.randn(1, 5, 4), torch.ones(1, 5, dtype=torch.bool), torch.randn(1, 4)),
    )
    prepared = ours.prepare(context, torch.randn(1, 2, 4, 4, 3))
    expected = theirs(noisy.movedim(-1, 1), torch.tensor([700.0]), prepared.tokens).sample
    assert ours(noisy, torch.tensor([0.7]), prepared).movedim(-1, 1).allclose(expected, atol=1e-5)


def test_wan_trains_only_its_adapters_and_generates(hub, drivegen):
    drivegen(
        "prepare",
        "source=town",
        "source.scenes=2",
        "clip.frames=5",
        "clip.width=64",
        "clip.height=64",
        "view=null",
        "lidar=null",
        "out=data",
    )
    shape = [
        f"model.shape.{key}={value}"
        for key, value in (TINY_SHAPE | {"clip_frames": 5, "clip_width": 64, "clip_height": 64}).items()
    ]
    run = "data=data", "datamodule.val_share=0", "datamodule.batch_size=2", "trainer.max_epochs=2", "out=run"
    drivegen("train", "model=generator_wan", f"model.wan={hub}", "model.lora_rank=2", "model.drop=0", *shape, *run)
    weights = read_checkpoint("run/best.ckpt").weights
    assert all("lora" in name for name in weights if name.startswith(("backbone.wan", "tokenizer")))
    for part in "lora_B", "backbone.sketch", "backbone.pooled":
        assert any(tensor.any() for name, tensor in weights.items() if part in name)
    drivegen("generate", "data=data", "checkpoint=run/best.ckpt", "steps=1", "out=generated")
    assert Dataset("generated").manifest.origins == ["generated"]


def test_a_folder_without_the_model_is_named(tmp_path):
    with pytest.raises(InputError, match="vae: cannot be read as a pretrained model"):
        PretrainedTokenizer(str(tmp_path))
