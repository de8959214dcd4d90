import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric.utilities import move_data_to_device

from drivegen.models.generator.conditions import randomly_dropped
from drivegen.models.generator.frames import nearest_valid
from drivegen.models.generator.generator import Generator, setting_of
from drivegen.models.generator.sampling import Sampling, denoise, with_shared_part
from drivegen.models.generator.shape import Shape
from drivegen.models.generator.tokenizer import SmallTokenizer
from drivegen.models.generator.transformer import SPREAD, Block, velocity_about
from tests.support import TINY_SHAPE


def scrambled(model):
    """Many layers start at zero, which would hide what flows through them."""
    for parameter in model.parameters():
        parameter.data.normal_(std=0.08)
    return model.eval().requires_grad_(False)


def tiny(**settings):
    return scrambled(Generator(TINY_SHAPE, tokenizer={"width": 16, "channels": 6}, **settings))


def test_the_tokenizer_is_causal():
    tokenizer, video = scrambled(SmallTokenizer(6, 16)), torch.rand(1, 17, 3, 32, 32)
    changed = torch.cat([video[:, :9], -video[:, 9:]], dim=1)
    first, second = tokenizer.encode(video), tokenizer.encode(changed)
    assert first.shape == (1, 5, 4, 4, 6)
    assert (first == second).flatten(2).all(dim=2).tolist() == [[True] * 3 + [False] * 2]
    assert (tokenizer.decode(first) == tokenizer.decode(second)).flatten(2).all(dim=2).tolist() == [
        [True] * 9 + [False] * 8
    ]


@given(st.lists(st.booleans(), min_size=16, max_size=16))
def test_a_missing_frame_is_stood_in_for_from_its_own_group(flags):
    valid = torch.tensor([[*flags, True]])
    (chosen,), groups = nearest_valid(valid), (torch.arange(17) + 3) // 4
    assert valid[0, chosen].all()
    assert chosen[valid[0]].equal(valid[0].nonzero()[:, 0])
    assert (groups[chosen] == groups).equal(torch.isin(groups, groups[valid[0]]))


def test_blocks_attend_within_a_frame_or_a_window_through_time():
    shape, grid = Shape(**TINY_SHAPE), torch.randn(1, 5, 8, 8, 32)
    changed = grid.clone()
    changed[0, 2, 5, 1] += torch.randn(32)
    for is_spatial, reach in (True, (2,)), (False, (slice(None), slice(4, 8), slice(0, 4))):
        block, expected = scrambled(Block(shape, is_spatial)), torch.zeros(5, 8, 8, dtype=torch.bool)
        keys, expected[reach] = block.cross and block.cross.keys_of(torch.randn(1, 3, 16)), True
        before, after = (block(each, torch.zeros(1, 128), keys) for each in (grid, changed))
        assert (before != after).any(dim=-1)[0].equal(expected)


def test_sampling_a_known_gaussian_gives_its_mean_and_spread():
    noise = torch.randn(4000, 1, 1, 1, 1)
    drawn = denoise(lambda noisy, level: velocity_about(torch.full_like(noisy, 2.0), noisy, level), noise, steps=200)
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((2.0, SPREAD), abs=0.02)


def test_shared_noise_has_unit_variance():
    assert with_shared_part(torch.randn(20_000, 3), 0.3).T.cov() == pytest.approx(
        torch.tensor([[1, 0.3], [0.3, 1]]), abs=0.04
    )


def test_each_condition_is_dropped_one_time_in_ten():
    dropped = ~randomly_dropped(torch.ones(100_000, 5, dtype=torch.bool), 0.1)
    assert dropped.float().mean(dim=0) == pytest.approx(torch.full((5,), 0.1), abs=0.004)
    assert dropped.all(dim=1).float().mean() > 0.04


CHANGES = {
    "boxes": lambda setting: setting._replace(
        layout=setting.layout._replace(boxes=setting.layout.boxes * 0.7, box_valid=setting.layout.box_valid.roll(1, 2))
    ),
    "map": lambda setting: setting._replace(layout=setting.layout._replace(road=setting.layout.road + 2)),
    "ego": lambda setting: setting._replace(rig=setting.rig._replace(poses=setting.rig.poses / 2)),
    "time": lambda setting: setting._replace(
        conditions=setting.conditions._replace(sun_elevation=-setting.conditions.sun_elevation)
    ),
    "weather": lambda setting: setting._replace(
        conditions=setting.conditions._replace(weather=3 - setting.conditions.weather)
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_condition_counts_and_once_dropped_does_not(batch, name):
    generator, setting = tiny(), setting_of(batch)

    def differs(dropped):
        first, second = (
            generator.generate(batch.tokens, each, Sampling(steps=1), dropped)
            for each in (setting, CHANGES[name](setting))
        )
        return not first.equal(second)

    assert differs([])
    assert not differs([name])


def test_the_loader_draws_the_sketches_that_sampling_does(batch):
    assert tiny().draw(setting_of(batch)).equal(batch.sketches)
    assert batch.sketches.float().std(dim=(2, 4, 5)).min() > 1


def test_the_clock_can_stand_in_for_the_sun(batch):
    generator, setting = tiny(time="clock", sketches=False), setting_of(batch)
    later = setting._replace(conditions=setting.conditions._replace(local_hour=setting.conditions.local_hour + 5))
    logged, other_sun, other_hour = (
        generator.generate(batch.tokens, each, Sampling(1)) for each in (setting, CHANGES["time"](setting), later)
    )
    assert logged.equal(other_sun)
    assert not logged.equal(other_hour)


def test_guidance_of_zero_is_the_video_of_no_conditions(batch):
    generator, setting = tiny(sketches=False), setting_of(batch)
    blind = generator.generate(batch.tokens, setting, Sampling(2), list(CHANGES))
    assert generator.generate(batch.tokens, setting, Sampling(2, guidance=0)).equal(blind)
    assert not generator.generate(batch.tokens, setting, Sampling(2, guidance=2)).equal(blind)


def test_the_pixels_of_masked_frames_change_no_loss(batch):
    generator, valid = tiny(), (torch.arange(17) % 5 == 1).expand(2, -1)

    def loss(fill):
        torch.manual_seed(0)
        clip = batch.clip._replace(valid=valid, video=batch.clip.video.where(valid[..., None, None, None], fill))
        return generator.losses(batch._replace(clip=clip, rig=clip._replace(video=None)))["velocity"]

    assert loss(0) == loss(255) > 0


def test_the_full_size_has_a_gradient_for_every_weight(batch):
    """On the meta device, which checks shapes alone. scripts/benchmarks/generator.py --full takes real steps."""
    with torch.device("meta"):
        generator = Generator()
    assert (generator.shape.width, len(generator.backbone.blocks)) == (1024, 24)
    on_meta = move_data_to_device(batch._replace(cached=torch.zeros(2, 5, 16, 16, 73)), "meta")
    generator.to("meta").losses(on_meta)["velocity"].backward()
    assert all(each.grad is not None for each in generator.parameters() if each.requires_grad)
