"""How much of what a clear-day planner loses in rain and at night is won back by generated video."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from drivegen.evaluators.coevaluation import Trial
from drivegen.evaluators.statistics import Estimate, estimate_over_drives

DAY, SKIES = "day", ("rain", "night")


class Repair(NamedTuple):
    """PDMS under one sky."""

    clear_day: Estimate  # the planner before any fine-tuning
    control: Estimate  # fine-tuned on real clear days alone
    repaired: Estimate  # fine-tuned for as many steps, with generated video too
    gain: Estimate  # repaired less control, scene by scene
    won_back: Estimate  # that gain, as a share of what the control loses against its own score by day
    predicted_drop: Estimate  # of the clear-day planner, from generated day to the generated sky
    true_drop: Estimate  # of the clear-day planner, from real day to the real sky


def repairs(real: Mapping[str, Mapping[str, Trial]], generated: Mapping[str, Trial]) -> dict[str, Repair]:
    """`real` is by planner and then by sky. `generated` is the clear-day planner's, on the day's scenes."""
    rows = {}
    for sky in DAY, *SKIES:
        levels = {name: _level(trials[sky]) for name, trials in real.items()}
        gain = _difference(real["repaired"][sky], real["control"][sky])
        lost = _level(real["control"][DAY]).mean - levels["control"].mean
        drops = [
            Estimate() if sky == DAY else _difference(each[DAY], each[sky]) for each in (generated, real["clear_day"])
        ]
        won_back = Estimate(gain.mean / lost) if lost > 0 else Estimate()
        rows[sky] = Repair(**levels, gain=gain, won_back=won_back, predicted_drop=drops[0], true_drop=drops[1])
    return rows


def _level(trial: Trial) -> Estimate:
    return estimate_over_drives(trial.values("score"), trial.dataset.drives)


def _difference(first: Trial, second: Trial) -> Estimate:
    """Only the town has the same scenes under two skies. Other scenes give the difference without an interval."""
    if not np.array_equal(first.dataset.tokens, second.dataset.tokens):
        return Estimate(_level(first).mean - _level(second).mean)
    return estimate_over_drives(first.values("score") - second.values("score"), first.dataset.drives)
