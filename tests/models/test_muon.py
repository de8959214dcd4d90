import copy

import timm.optim
import torch
from torch import nn

from drivegen.models.muon import Muon


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(4, 8, 3), nn.Conv2d(8, 8, 3), nn.Tanh(), nn.Conv2d(8, 8, 3), nn.Flatten(), nn.Linear(32, 5)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def train(model, optimizers, steps):
    for step in steps:
        model.zero_grad()
        model(torch.randn(64, 4, 8, 8, generator=torch.Generator().manual_seed(step))).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
    return nn.utils.parameters_to_vector(each.contiguous() for each in model.parameters())


def test_matrices_move_as_in_timm_and_the_rest_as_in_adam():
    ours, theirs, start = network(), network(), train(network(), [], [])
    matrices, others = ([each for each in theirs.parameters() if (each.ndim > 1) == wanted] for wanted in (True, False))
    peers = timm.optim.Muon(matrices, 0.01, momentum=0.9, nesterov=True), torch.optim.Adam(others, 0.01, (0.9, 0.95))
    moved, expected = train(ours, [Muon(ours.parameters(), 0.01, True)], range(3)), train(theirs, peers, range(3))
    assert (moved - expected).norm() < 0.05 * (expected - start).norm()


def test_it_resumes_exactly():
    model = network()
    train(model, [optimizer := Muon(model.parameters(), 0.01, True)], range(2))
    resumed = copy.deepcopy(model)
    (again := Muon(resumed.parameters(), 0.01, True)).load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert train(model, [optimizer], [2, 3]).equal(train(resumed, [again], [2, 3]))


def test_it_uses_bfloat16_only_where_the_cpu_has_it(monkeypatch):
    def trained(has_it):
        monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: has_it)
        return train(model := network(), [Muon(model.parameters(), 0.01, True)], [0])

    assert 0 < (trained(True) - trained(False)).abs().max() < 1e-3
