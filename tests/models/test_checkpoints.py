"""Files that are no checkpoint of ours or NAVSIM's."""

from pathlib import Path

import pytest
import torch

from drivegen.models.checkpoints import header
from drivegen.models.planners.ego_mlp import EgoMLP
from drivegen.models.planners.official import MLP


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def ours(**changes):
    return header({"model": {"_target_": MLP, "width": 4} | changes}) | {"state_dict": EgoMLP(4).state_dict()}


@pytest.fixture
def refused(refusal, town):
    def run(*settings):
        line = refusal("evaluate", f"data={town}", "checkpoint=bad.ckpt", *settings, "out=result")
        assert "bad.ckpt" in line
        assert [path.name for path in Path().iterdir()] in ([], ["bad.ckpt"])
        return line

    return run


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([1, 2], "no state_dict"),
        ({"state_dict": {"fc.weight": torch.zeros(2)}}, "not those of TransFuser"),
        ({"state_dict": {"agent._mlp.0.weight": torch.zeros(4, 8)}}, "7 tensors are missing"),
        ({"state_dict": {}, "extra": Touch()}, "more than tensors"),
        (ours() | {"format_version": 99}, "Upgrade"),
        (ours(width=5), "another shape"),
        (ours(_target_="pathlib.Path"), "drivegen's own models"),
        (ours(_target_="drivegen.models.checkpoints.nn.Linear"), "drivegen's own models"),
    ],
)
def test_foreign_checkpoints(refused, content, cause):
    torch.save(content, "bad.ckpt")
    assert cause in refused()


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99])
def test_cut_checkpoints(refused, share):
    torch.save(ours(), path := Path("bad.ckpt"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "cut short" in refused()


def test_a_web_page_in_place_of_a_checkpoint(refused):
    assert "no such file" in refused()
    Path("bad.ckpt").write_text("<!DOCTYPE html>")
    assert "cannot be read as a checkpoint" in refused()


@pytest.mark.parametrize(("model", "cause"), [("ltf_small", "for a TransFuser"), ("human", "has no weights")])
def test_a_checkpoint_of_another_model(refused, model, cause):
    torch.save(ours(), "bad.ckpt")
    assert cause in refused(f"model={model}")
