"""Each writing command is killed at a seeded moment, or runs out of room. A rerun must give an undisturbed result."""

import itertools
import os
import resource
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from drivegen.models.checkpoints import read_checkpoint
from drivegen.scripts.cli import COMMANDS
from tests.commands import run_command, run_in_child

TINY_TOWN = "source=town source.scenes=4 source.scenes_per_log=2 view=null lidar=null workers=1"
FEW_PLANNERS = "learned=null sweep=null rule_based.idm=null rule_based.pdm_closed=null closed_loop.duration_s=5"
# Each command's settings, and the file that says that it is finished. `demo` and `repair` are made of these.
CASES = {
    "prepare": (TINY_TOWN, "manifest.json"),
    "score": ("data={0}/data plans={0}/human/plans.npz", "summary.json"),
    "evaluate": ("data={0}/data model=constant_velocity", "summary.json"),
    "label": ("data={0}/data size=3", "labels.json"),
    "filter": ("data={0}/data", "filter.yaml"),
    "compare": ("results=[{0}/human,{0}/pdm_closed]", "comparison.json"),
    "show": ("data={0}/data scenes=1", "index.html"),
    "generate": ("data={0}/data videos=wrong_scene", "manifest.json"),
    "probe": ("data={0}/data", "obedience.json"),
    "train": (
        "data={0}/data val_data={0}/val model=ego_mlp datamodule.batch_size=2 trainer.max_epochs=3",
        "training.json",
    ),
    "coeval": ("data={0}/data variants=[real] samples=0 fvd=false", "coeval.csv"),
    "align": (f"data={{0}}/data {FEW_PLANNERS}", "alignment.csv"),
}
CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"}
SEEDS = range(int(os.environ.get("FAULT_SEEDS", "1")))


def disturb(kill_at, room):
    changes = itertools.count(1)

    def watch(event, details):
        is_change = event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and "the_out" in str(details[0]) and next(changes) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    return changes.__next__


def run(folder, arguments, kill_at=None, room=resource.RLIM_INFINITY):
    """How many changes it made to files, or what it said on failing, or None if it was killed."""
    return run_in_child(folder, [*arguments, "out=the_out"], partial(disturb, kill_at, room))


def results_in(folder):
    out = folder / "the_out"
    files = [path.relative_to(out) for path in out.rglob("*") if path.is_file()]
    return {
        name: {key: each.tolist() for key, each in read_checkpoint(out / name).weights.items()}
        if name.suffix == ".ckpt"
        else (out / name).read_bytes()
        for name in files
        if name.parts[0] not in ("logs", "steps") and not name.parts[0].startswith(".")
    }


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed, name in enumerate(["data", "val"]):
        run_command("prepare", *TINY_TOWN.split(), f"source.seed={seed}", f"out={folder / name}")
    for model in "human", "pdm_closed":
        run_command("evaluate", f"data={folder / 'data'}", f"model={model}", f"out={folder / model}")
    return folder


def test_no_command_is_forgotten():
    assert COMMANDS.keys() - CASES.keys() == {"demo", "repair"}


@pytest.mark.parametrize("command", CASES)
def test_after_a_kill_or_a_full_disk_a_rerun_gives_the_same_result(command, inputs, tmp_path):
    settings, last = CASES[command]
    arguments = command, *settings.format(inputs).split()
    changes, expected = run(tmp_path / "whole", arguments), results_in(tmp_path / "whole")
    assert isinstance(changes, int), changes
    assert Path(last) in expected
    largest = max((tmp_path / "whole/the_out" / name).stat().st_size for name in expected)
    for seed, fault in itertools.product(SEEDS, ["kill", "room"]):
        folder, share = tmp_path / f"{fault}{seed}", np.random.default_rng([seed, *command.encode()]).random()
        if fault == "kill":
            assert run(folder, arguments, kill_at=1 + int(share * (changes - 1))) is None
        else:
            assert "the_out: there is no room" in run(folder, arguments, room=int(largest**share * 0.9))
        if not (folder / "the_out" / last).exists():
            assert isinstance(said := run(folder, arguments), int), said
        assert results_in(folder) == expected
