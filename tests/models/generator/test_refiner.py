from types import SimpleNamespace

import numpy as np
import pytest
import torch

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.rendering.footage import front_camera
from drivegen.datamodules.rendering.roadside import SIGHT_M, sketch_roadside
from drivegen.datamodules.rendering.sketch import BACKDROP, SKY
from drivegen.models.generator.generator import setting_of
from drivegen.models.generator.lessons import lesson_of
from drivegen.models.generator.refined import RefinedGenerator
from drivegen.models.generator.refiner import Refiner
from drivegen.models.generator.sketches import shown_guides
from tests.support import TINY_SHAPE

FOCAL_PX = 64 / np.tan(np.radians(40))


def roadside_of(road, poses):
    rig = SimpleNamespace(**front_camera(128, 128, 0)._asdict(), calibrated=True, poses=np.array(poses, float))
    layout = SimpleNamespace(road=np.array(road, float), road_valid=np.ones(len(road), bool), ground_z=0.0)
    return sketch_roadside(rig, layout, (128, 128)) / 255


@pytest.mark.parametrize("column", [10, 40, 100])
def test_the_haze_beside_a_straight_road_is_what_geometry_gives(column):
    (haze,) = roadside_of([(-125, 0, 125, 0)], [(0, 0, 0)])
    # A level ray crosses strips that are 3.5 m and 11 m wide at this slant.
    slant = abs(np.sin(np.arctan((63.5 - column) / FOCAL_PX)))
    assert haze[63, column] == pytest.approx(1 - np.exp(-np.array([3.5, 11, 11]) / slant / SIGHT_M), abs=0.06)
    assert not haze[63, 64].any()
    assert not haze[-1].any()
    assert haze[20, 10, 2] > haze[20, 10, 1] == 0


def test_the_haze_shows_which_way_a_far_road_bends():
    ahead, turned = roadside_of([(-100, 0, 30, 0), (30, 0, 90, 40)], [(0, 0, 0), (0, 0, 0.2)])[:, 58, :, 1]
    assert ahead.argmin() < 60
    assert turned.argmin() - ahead.argmin() == pytest.approx(0.2 * FOCAL_PX, abs=3)


def test_an_untrained_refiner_only_fills_the_boxes():
    drafts, guides = torch.rand(1, 3, 64, 64), torch.full((1, 9, 64, 64), BACKDROP / 127.5 - 1)
    guides[:, 3:6, 16:20, 16:20], expected = 1, drafts.clone()
    expected[..., 16:20, 16:20] = drafts[..., 16:20, 16:20].mean(dim=(2, 3), keepdim=True)
    torch.testing.assert_close(Refiner(8)(drafts, guides), expected, atol=1e-3, rtol=0)


def test_a_draft_is_told_colours_and_no_shapes():
    examples = torch.full((1, 15, 64, 128), BACKDROP, dtype=torch.uint8)
    draft, road, boxes, _, real = examples[0].split(3)
    road[:], road[:, :32], boxes[:, 30:62, 40:88] = 80, torch.tensor(SKY).view(3, 1, 1), 30
    # A red car with a stripe, and scenery with a detail that only the draft has.
    real[0, 30:62, 40:88], real[:, 46, 40:88], draft[:, 10, 20] = 255, 0, 0
    lesson = lesson_of(examples)
    assert lesson.drafts[0, :, 40, 64] == pytest.approx([0.9, 0, 0], abs=0.12)
    assert lesson.drafts[0, :, 46, 64] == pytest.approx(lesson.drafts[0, :, 44, 64], abs=0.03)
    assert lesson.target[0, :, 46, 64].tolist() == [-1] * 3
    assert lesson.target[0, :, 10, 20] == pytest.approx([-1] * 3, abs=0.05)


def test_a_frame_without_boxes_is_guided_by_its_neighbours_and_not_learnt_from(batch):
    annotated = (torch.arange(17) % 4 == 0).expand(2, -1)
    sparse = batch._replace(layout=batch.layout._replace(annotated=annotated))
    guides = shown_guides(sparse.sketches, setting_of(sparse), torch.ones(2, 5, dtype=torch.bool))
    assert guides[:, 3, 3:6].equal(sparse.sketches[:, 1, 4])
    examples = RefinedGenerator(4, shape=TINY_SHAPE).cache().compute(sparse)
    assert all(any(real.equal(frame) for frame in batch.clip.video[0, ::4]) for real in examples[0, :, 12:])


def test_scenes_without_a_camera_are_refused(batch):
    blind = batch._replace(rig=batch.rig._replace(calibrated=torch.tensor([True, False])))
    with pytest.raises(InputError, match=batch.tokens[1]):
        RefinedGenerator(4, shape=TINY_SHAPE).cache().compute(blind)


def test_drafts_of_other_settings_are_not_reused():
    first = RefinedGenerator(4, shape=TINY_SHAPE)
    second = RefinedGenerator(4, shape=TINY_SHAPE, shared_noise=0.1)
    second.load_state_dict(first.state_dict())
    assert first.cache().key != second.cache().key
