"""Muon (Jordan et al., 2024) for weight matrices, and Adam for the rest.

timm's Muon takes one matrix at a time, and in a small model a GPU then waits for thousands of launches a step.
Here, matrices of one shape are orthogonalised together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from timm.optim.muon import _COEFFICIENTS, _is_suitable_for_muon, get_lr_scale, zeropower_via_newtonschulz
from torch import Tensor

from drivegen.models.precision import PRECISIONS, precision_for

MOMENTUM, NEWTON_STEPS = 0.9, 5


class Muon(torch.optim.Adam):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, fused: bool) -> None:
        super().__init__(list(parameters), learning_rate, betas=(MOMENTUM, 0.95), fused=fused)
        # A fused Adam would be handed scaled gradients in 16-bit training.
        self._step_supports_amp_scaling = False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure and closure()
        (group,), stacks = self.param_groups, defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None and _is_suitable_for_muon(parameter):
                stacks[parameter.shape].append(parameter)
        for matrices in stacks.values():
            self._move(matrices, group["lr"])
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, matrices: list[Any], learning_rate: float) -> None:
        gradients = torch.stack([matrix.grad for matrix in matrices]).flatten(2)
        if "momentum" not in (state := self.state[matrices[0]]):
            state.update(momentum=torch.zeros_like(gradients), step=torch.zeros(()))
        ahead = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
        # Where bfloat16 is only emulated, it is 50 times as slow.
        dtype = PRECISIONS[precision_for("auto", ahead.device)] or torch.float32
        updates = zeropower_via_newtonschulz(ahead, NEWTON_STEPS, _COEFFICIENTS["quintic"], dtype=dtype)
        rate = learning_rate * get_lr_scale(updates.shape)
        torch._foreach_sub_(matrices, updates.float().reshape(-1, *matrices[0].shape).unbind(), alpha=rate)
        for matrix in matrices:
            # Which makes Adam pass over it.
            matrix.grad = None
