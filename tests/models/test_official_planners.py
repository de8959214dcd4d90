"""NAVSIM's three checkpoints against the devkit's recorded answers, through `prepare` and `evaluate` as they are."""

import json
import socket

import numpy as np
import pytest
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.planners.transfuser.network import Detections
from tests.commands import run_command
from tests.models.official import NAMES, official_checkpoint, recorded_answers

TOLERANCE = 1e-3
# Of the 16 recorded scenes: one whose vehicles have a single best matching, and one with ties.
ROWS = [11, 2]


@pytest.fixture(scope="module")
def answers(shared):
    every = recorded_answers(shared)
    assert set(every["sensor_set"][ROWS]) == {0, 1}
    return {name: values[ROWS] for name, values in every.items() if len(values) == len(every["tokens"])}


@pytest.fixture(scope="module")
def data(shared, answers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "filter.yaml").write_text(json.dumps({"frame_interval": 1, "tokens": answers["tokens"].tolist()}))
    source = f"source.root={shared / 'openscene'}", f"source.filter={folder / 'filter.yaml'}"
    run_command("prepare", *source, "workers=1", f"out={folder / 'data'}")
    return folder / "data"


@pytest.fixture
def checkpoint(shared, name, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("loading a checkpoint used the network"))
    return official_checkpoint(shared, name, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("name", NAMES)
def test_evaluate_gives_the_devkits_plans(drivegen, data, answers, checkpoint, name):
    drivegen("evaluate", f"data={data}", f"checkpoint={checkpoint}", "out=result")
    with np.load("result/plans.npz") as saved:
        plan_of = dict(zip(saved["tokens"], saved["plans"], strict=True))
    plans = [plan_of[token] for token in answers["tokens"]]
    np.testing.assert_allclose(plans, answers[f"{name}.trajectory"], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", ["transfuser", "ltf"])
@torch.no_grad()
def test_other_outputs_and_losses_are_the_devkits(data, answers, checkpoint, name):
    model, spreads = read_checkpoint(checkpoint).build(), []
    loader = scene_loader(data, (*model.sensors, *model.target_fields), 1, tokens=answers["tokens"].tolist())
    for row, (batch, outputs) in enumerate([(batch, model(batch)) for batch in loader]):
        found = {
            "trajectory": outputs.plans,
            "agent_states": outputs.detections.boxes,
            "agent_labels": outputs.detections.logits,
            "bev_semantic_map": outputs.bev[..., ::8, ::8],
        }
        for key, values in found.items():
            np.testing.assert_allclose(values[0], answers[f"{name}.{key}"][row], rtol=0, atol=TOLERANCE, err_msg=key)
        losses = losses_of_tied_matchings(model, batch, outputs)
        assert np.abs(losses - answers[f"{name}.loss"][row]).min() < TOLERANCE
        spreads.append(np.ptp(losses))
    assert spreads[0] < TOLERANCE


def losses_of_tied_matchings(model, batch, outputs):
    """Matchings by L1 distance often tie, and rounding picks one: in the devkit too, 2e-6 m moves the loss by 0.08."""
    torch.manual_seed(0)
    boxes, logits = outputs.detections
    model.forward = lambda _: outputs._replace(detections=Detections(boxes + 1e-5 * torch.randn_like(boxes), logits))
    return np.array([sum(model.losses(batch).values()) for _ in range(40)])


@pytest.mark.parametrize("name", ["ego_mlp"])
@torch.no_grad()
def test_the_mlps_loss_is_the_devkits(data, answers, checkpoint):
    model, loader = read_checkpoint(checkpoint).build(), scene_loader(data, (), 1, tokens=answers["tokens"].tolist())
    losses = [sum(model.losses(batch).values()) for batch in loader]
    np.testing.assert_allclose(losses, answers["ego_mlp.loss"], rtol=0, atol=TOLERANCE)
