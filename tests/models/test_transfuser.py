"""TransFuser's settings and losses, where the devkit has recorded no answer."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from drivegen.datamodules.clips.batch import Future
from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.errors import InputError
from drivegen.models.planners.learned import imitation_loss
from drivegen.models.planners.transfuser.detection_loss import detection_losses
from drivegen.models.planners.transfuser.network import Detections
from drivegen.models.planners.transfuser.planner import TransFuser

TINY = {"view_width": 64, "view_height": 32, "lidar_pixels": 64, "backbone": "resnet10t", "decoder_width": 16}
TINY |= {"backbone_channels": [8, 8, 8, 8], "decoder_layers": 1, "fusion_layers": 1, "bev_channels": 4}


@pytest.fixture(scope="module")
def batch(town):
    return next(iter(scene_loader(town, ("view", "lidar", "clip", "targets"), 3)))


def tiny(**settings):
    torch.manual_seed(0)
    return TransFuser(shape=TINY, **settings)


def inputs_that_matter(model, batch):
    def with_frame_inverted(frame):
        video = batch.clip.video.clone()
        video[:, frame] = 255 - video[:, frame]
        return batch._replace(clip=batch.clip._replace(video=video))

    changed = {
        "view": batch._replace(view=255 - batch.view),
        "lidar": batch._replace(lidar=1 - batch.lidar),
        "last frame": with_frame_inverted(-1),
        "earlier frames": with_frame_inverted(slice(-1)),
        "velocity": batch._replace(ego=batch.ego._replace(velocity=batch.ego.velocity + 1)),
    }
    return {name for name, other in changed.items() if not model.plan(other).equal(model.plan(batch))}


@pytest.mark.parametrize(
    ("settings", "inputs"),
    [
        ({}, {"view", "lidar", "velocity"}),
        ({"latent": True}, {"view", "velocity"}),
        ({"latent": True, "camera": "clip"}, {"last frame", "velocity"}),
        ({"ego_status": ["command"]}, {"view", "lidar"}),
    ],
)
def test_plans_depend_on_the_inputs_that_the_settings_name(batch, settings, inputs):
    assert inputs_that_matter(tiny(**settings).eval(), batch) == inputs


@pytest.mark.parametrize(
    ("settings", "terms"),
    [
        ({"latent": True}, {"plan", "presence", "boxes", "bev"}),
        ({"bev_weight": 0}, {"plan", "presence", "boxes"}),
        ({"presence_weight": 0, "box_weight": 0}, {"plan", "bev"}),
    ],
)
def test_every_weight_gets_a_gradient_as_ddp_requires(batch, settings, terms):
    losses = (model := tiny(**settings)).losses(batch)
    assert set(losses) == terms
    sum(losses.values()).backward()
    assert [name for name, weights in model.named_parameters() if weights.grad is None] == []


def test_mixed_precision_does_not_round_the_plans(batch):
    with torch.autocast("cpu", torch.bfloat16):
        positions = tiny().plan(batch)[..., :2]
    assert (positions != positions.bfloat16().float()).float().mean() > 0.9


@given(st.integers(0, 2**32), st.integers(0, 4))
def test_detection_takes_the_cheapest_of_all_matchings(seed, count):
    torch.manual_seed(seed)
    # With one heading and size for all true boxes, tied matchings have the same loss.
    found, boxes = Detections(5 * torch.randn(1, 4, 5), torch.randn(1, 4)), 5 * torch.randn(1, 4, 5)
    found.boxes[..., 2:], boxes[..., 2:] = 0, 1
    valid = torch.arange(4)[None] < count

    def sums(order):
        errors = (found.boxes - boxes[:, order]).abs().sum(dim=-1) * valid[:, order]
        entropy = functional.binary_cross_entropy_with_logits(found.logits, valid[:, order].float(), reduction="sum")
        return 10 * entropy.item(), errors.sum().item()

    presence, box = min((sums(list(order)) for order in itertools.permutations(range(4))), key=sum)
    losses = detection_losses(found, boxes, valid, 10, 1)
    assert losses == pytest.approx({"presence": presence / 4, "boxes": box / max(count, 1)}, rel=1e-5)


def test_poses_after_the_logs_end_are_not_imitated():
    future = Future(torch.zeros(1, 10, 3), torch.arange(10)[None] < 2)
    assert imitation_loss(torch.arange(1.0, 9).reshape(1, 8, 1).expand(1, 8, 3), future) == 1.5


def test_imagenet_weights_that_cannot_be_fetched_get_one_line(monkeypatch):
    def offline(*_, **__):
        raise OSError("no connection\nand a long story")

    model = tiny()
    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(InputError, match=r"\(no connection\).*model.pretrained=false"):
        model.fetch_pretrained()
