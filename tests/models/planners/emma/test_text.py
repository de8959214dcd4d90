import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from drivegen.datamodules.scene.planner import Clip, EgoHistory
from drivegen.datamodules.scene.poses import wrap_angles
from drivegen.models.planners.emma.collage import collage, frames_of
from drivegen.models.planners.emma.headings import with_headings
from drivegen.models.planners.emma.text import (
    BEARING,
    DISTANCE,
    read_waypoints,
    write_prompts,
    write_waypoints,
)
from drivegen.models.planners.emma.vocabulary import word_tokenizer

TIMES = 0.5 * np.arange(1, 11)


def through_text(path):
    return read_waypoints(write_waypoints(path[None, :, :2])[0])


def arc(speed, curvature):
    """The exact poses of a car at a steady speed on a circle."""
    headings = speed * TIMES * curvature
    return np.column_stack([np.sin(headings) / curvature, (1 - np.cos(headings)) / curvature, headings])


@given(st.lists(st.tuples(st.floats(-59, 59) | st.floats(-0.3, 0.3), st.floats(-4, 4)), min_size=10, max_size=10))
@example([(0, 0)] * 10)
@example([(40, 0.0087)] * 10)
@example([(-3, 0)] * 10)
@example([(-3, 1e-9), (-3, -1e-9)] * 5)
@example([(5, -1e-9)] * 10)
def test_waypoints_come_back_within_the_stated_resolution(motion):
    speeds, directions = np.transpose(motion)
    path = np.cumsum(0.5 * speeds[:, None] * np.column_stack([np.cos(directions), np.sin(directions)]), axis=0)
    text = write_waypoints(path[None])[0]
    errors = np.linalg.norm(read_waypoints(text) - path, axis=1)
    steps = np.linalg.norm(np.diff(read_waypoints(text), axis=0, prepend=0), axis=1)
    assert (errors <= np.hypot(0.05, np.radians(0.5) * (steps + 0.05)) + 1e-9).all()
    assert write_waypoints(read_waypoints(text)[None]) == [text]
    assert {f" {word}" for word in text.split()} <= {*DISTANCE.words(), *BEARING.words()}


def test_a_worked_answer():
    path = np.array([[[3, 4], [3, 4], [1, 4], [1, 3.5]]])
    assert write_waypoints(path) == [" 05.0 +053; 00.0 +053; 02.0 +180; 00.5 -091;"]


@pytest.mark.parametrize("text", ["", " 04.2 +003", " 4.2 +003;", " 04.2 +003; and so on"])
def test_other_text_is_not_read(text):
    with pytest.raises(ValueError, match="not a list of waypoints"):
        read_waypoints(text)


@pytest.mark.parametrize(
    ("valid", "expected"),
    [
        ([1, 1, 1, 1], " Route: right Past: 02.0 +000; 03.0 +000; 04.0 +000; Acceleration: +0.0 -9.9 Speed: 08.5"),
        ([1, 0, 1, 1], " Route: right Past: 04.0 +000; Acceleration: +0.0 -9.9 Speed: 08.5"),
        ([0, 0, 0, 1], " Route: right Past: unknown Acceleration: +0.0 -9.9 Speed: 08.5"),
        ([0, 0, 0, 0], " Route: unknown Past: unknown Acceleration: unknown Speed: unknown"),
    ],
)
def test_the_prompt_says_what_is_known(valid, expected):
    poses = np.array([[-9, 0, 0], [-7, 0, 0], [-4, 0, 0], [0, 0, 0]])
    ego = EgoHistory(poses, [[8.5, 0]] * 4, [[-0.01, -30]] * 4, np.eye(4)[[1, 1, 1, 2]], np.array(valid, bool))
    [prompt] = write_prompts(EgoHistory(*(np.array(each)[None] for each in ego)))
    assert prompt == expected + " Waypoints:"
    tokenizer = word_tokenizer()
    assert tokenizer.decode(tokenizer(prompt).input_ids) == prompt


@given(st.floats(1, 40), st.floats(0.001, 0.8), st.sampled_from([-1, 1]), st.sampled_from([-1, 1]))
def test_headings_are_those_of_the_car_that_drove_the_path(speed, yaw_rate, gear, side):
    poses = arc(gear * speed, side * min(yaw_rate / speed, 0.2))
    assert np.abs(wrap_angles(with_headings(poses[:, :2])[:, 2] - poses[:, 2])).max() < 1e-6
    assert np.abs(wrap_angles(with_headings(through_text(poses))[:, 2] - poses[:, 2])).max() < 0.06


def test_a_standing_car_keeps_its_heading():
    assert not with_headings(np.zeros((10, 2))).any()
    jitter = np.random.default_rng(0).normal(0, 0.01, (100, 10, 2))
    assert np.abs(with_headings(jitter)[..., 2]).max() < 0.03
    poses = arc(4, 0.1)
    poses[4:] = poses[4]
    headings = with_headings(through_text(poses))[:, 2]
    assert np.ptp(headings[4:]) == 0
    assert headings[-1] == pytest.approx(poses[4, 2], abs=0.11)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (17, [[1, 3, 5], [7, 9, 11], [13, 0, 17]]),
        (20, [[4, 6, 8], [10, 12, 14], [16, 0, 20]]),
        (5, [[0, 0, 0], [0, 0, 0], [1, 0, 5]]),
    ],
)
def test_the_collage_reads_like_a_page_and_leaves_missing_frames_blank(frames, expected):
    pattern = torch.arange(1, 13, dtype=torch.uint8).view(3, 2, 2)
    video = torch.arange(1, frames + 1, dtype=torch.uint8)[None, :, None, None, None] * pattern
    valid = (torch.arange(frames) != frames - 3)[None]
    picture = collage(Clip(video, None, valid, *[None] * 7))
    assert picture[0].tolist() == np.kron([expected], pattern.numpy()).tolist()
    assert frames_of(picture)[0].tolist() == (torch.tensor(expected).view(9, 1, 1, 1) * pattern).tolist()
