"""Times drawing 10 samples a scene, beside transformers' `generate` on the same model under the same constraint."""

import argparse
import math
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities import move_data_to_device
from torch import Tensor
from transformers import LogitsProcessor

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.scene.planner import Observation
from drivegen.models.checkpoints import read_checkpoint
from drivegen.models.planners.emma.grammar import FORBIDDEN, Slot
from drivegen.models.planners.emma.planner import EMMA
from drivegen.models.planners.emma.tuning import make_plain
from drivegen.scripts.benchmarks.timing import command_seconds, median_seconds, report, seconds

SAMPLES = 10


class Constraint(LogitsProcessor):
    """The planner's grammar for one call of `generate`, applied to all rows at once."""

    def __init__(self, slots: list[Slot]) -> None:
        self.slots, self.place, self.states = slots, 0, torch.tensor(0)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self.place:
            last = self.slots[self.place - 1]
            self.states = last.next_state[self.states, torch.searchsorted(last.tokens, input_ids[:, -1].contiguous())]
        slot = self.slots[self.place]
        self.place += 1
        allowed = torch.full_like(scores, -math.inf)
        allowed[:, slot.tokens] = scores[:, slot.tokens].where(slot.next_state[self.states] != FORBIDDEN, -math.inf)
        return allowed


def with_generate(planner: EMMA, observation: Observation, picture_tokens: int, **options: Any) -> Tensor:
    """The tokens of the answers, [scenes * samples, tokens]."""
    prompts = planner.prompt_ids(observation.ego, picture_tokens)
    longest = max(map(len, prompts))
    filler = int(planner.slots[0].tokens[0])
    ids = torch.tensor([[filler] * (longest - len(prompt)) + prompt for prompt in prompts], device=planner.device)
    mask = torch.tensor([[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    return planner.network.generate(
        input_ids=ids,
        attention_mask=mask.to(planner.device),
        pixel_values=planner.pixels(observation),
        logits_processor=[Constraint([slot.to(planner.device) for slot in planner.slots])],
        max_new_tokens=len(planner.slots),
        pad_token_id=filler,
        **options,
    )[:, longest:]


def load(name: str) -> EMMA:
    if name != "smolvlm":
        return read_checkpoint(name).build_a(EMMA)
    planner = EMMA()
    planner.fetch_pretrained()
    return planner.eval()


def compare(name: str, observation: Observation, device: torch.device, repeats: int) -> None:
    """`generate` goes first, on the model as transformers builds it. Then come the planner's own preparations."""
    planner, scenes = load(name).to(device), len(observation.tokens)
    make_plain(planner.network)
    generate = partial(with_generate, planner, observation, planner.features(observation).shape[1])

    def cost(work: Callable[[], Tensor]) -> float:
        return (median_seconds(lambda: work().cpu(), repeats) if repeats else seconds(lambda: work().cpu())) / scenes

    peer = cost(partial(generate, do_sample=True, top_k=0, num_return_sequences=SAMPLES))
    greedy = generate(do_sample=False)
    planner.freeze_for_planning(device, "32-true")
    ours = cost(partial(planner.sample, observation, SAMPLES, 1.0, 0))
    report(f"{name}: {SAMPLES} samples, {scenes} scenes at once", ours * 1000, "ms/scene", peer * 1000)
    same = int((planner.greedy_answers(observation) == greedy).all(dim=1).sum())
    print(f"  the greedy answer is generate's in {same} of {scenes} scenes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared dataset with clips")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    device = torch.device(options.device)
    for name, scenes, repeats in ("town_emma", 1, 7), ("town_emma", 8, 7), ("town_emma", 64, 3), ("smolvlm", 1, 0):
        batch = move_data_to_device(next(iter(scene_loader(options.data, EMMA.sensors, scenes))), device)
        compare(name, Observation(batch.tokens, batch.ego, clip=batch.clip), device, repeats)
    with tempfile.TemporaryDirectory() as out:
        settings = f"data={options.data}", f"samples={SAMPLES}", f"device={device}", f"out={out}"
        took, scenes = command_seconds("evaluate", "checkpoint=town_emma", *settings), len(Dataset(options.data))
    report(f"evaluate checkpoint=town_emma samples={SAMPLES}, {scenes} scenes", scenes / took, "scenes/s")


if __name__ == "__main__":
    main()
