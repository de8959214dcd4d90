"""The real default base, fetched by name."""

import pytest
import torch
from safetensors import safe_open
from transformers import AutoProcessor
from transformers.utils import cached_file

from drivegen.datamodules.scene.planner import Observation
from drivegen.models.planners.emma.collage import collage
from drivegen.models.planners.emma.planner import EMMA
from drivegen.models.planners.emma.text import write_prompts, write_waypoints


@pytest.fixture(scope="module")
def planner():
    planner = EMMA(tuning="lora")
    planner.fetch_pretrained()
    return planner.eval()


def test_it_has_the_published_weights(planner):
    ours = {name.replace(".base_layer", ""): each for name, each in planner.network.state_dict().items()}
    with safe_open(cached_file(planner.base, "model.safetensors"), "pt") as file:
        assert all(torch.equal(ours[name], file.get_tensor(name).float()) for name in file.offset_keys())


def test_it_is_shown_what_its_own_processor_would_show_it(planner, batch):
    [text, *_] = write_prompts(type(batch.ego)(*(each.numpy() for each in batch.ego)))
    [answer] = write_waypoints(batch.future.poses[:1, :, :2].numpy())
    expected = AutoProcessor.from_pretrained(planner.base)(
        text=f"<|im_start|><image>{text}{answer}",
        images=collage(batch.clip)[0],
        do_image_splitting=False,
        return_tensors="pt",
    )
    assert expected.input_ids[0, : -len(planner.slots)].tolist() == planner.prompt_ids(batch.ego, 64)[0]
    assert all(token in slot.tokens for token, slot in zip(expected.input_ids[0, -100:], planner.slots, strict=True))
    # It resizes by Lanczos, and we bilinearly.
    assert (planner.pixels(batch)[:1] - expected.pixel_values).abs().mean() < 0.01


def test_every_sample_is_a_plan(planner, batch):
    planner.freeze_for_planning(torch.device("cpu"), "32-true")
    ego, clip = (type(part)(*(each[:1] for each in part)) for part in (batch.ego, batch.clip))
    plans = planner.sample(Observation(batch.tokens[:1], ego, clip=clip), 3, 1.0, seed=0)
    assert plans.shape == (1, 3, 10, 3)
    assert plans.isfinite().all()
    assert len(plans[0].unique(dim=0)) == 3
