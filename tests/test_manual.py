"""Every command of the manual composes, and those that a newcomer starts with run, on fewer scenes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_module

from tests.models.official import official_checkpoint

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/weights/*.md"))]
# How many of a page's first blocks need no GPU, no hours and no file but those of the `downloads` fixture.
RUNNABLE = {
    "navtest": 1,
    "scoring": 2,
    "clips": 2,
    "training": 2,
    "generator": 1,
    "coeval": 1,
    "closed_loop": 1,
    "emma": 1,
}
SMALLER = {
    "source=town": ["source.scenes=4", "source.scenes_per_log=2"],
    "prepare": ["workers=1"],
    "train": ["trainer.max_epochs=1", "datamodule.batch_size=2"],
    "show": ["scenes=1"],
    "evaluate": ["device=cpu"],
}


def commands_of(page, blocks=None):
    """Each one's words, as a shell hands them over."""
    found = re.findall(r"^```(?:bash|text)\n(.*?)^```", page.read_text(), re.S | re.M)[:blocks]
    lines = "".join(found).replace("\\\n", "").replace("scripts/run ", "drivegen ").splitlines()
    script = [line for line in lines if re.match(r"drivegen |\w+=", line)]
    stubs = r'set -f; ls() { echo a; echo b; }; drivegen() { printf "%s\0" "$@"; echo; }'
    environment = {"PATH": os.environ["PATH"], "OPENSCENE_DATA_ROOT": "openscene", "AV2_ROOT": "av2"}
    output = subprocess.check_output(["bash", "-euc", "\n".join([stubs, *script])], env=environment, text=True)
    return [line.split("\0")[:-1] for line in output.splitlines()]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.stem)
def test_a_pages_settings_exist(page):
    for command, *words in commands_of(page):
        if "--config-dir" not in words:
            # Of a sweep, the first job.
            settings = [word if re.search(r"[\[{']", word) else word.partition(",")[0] for word in words if "=" in word]
            with initialize_config_module("drivegen.conf"):
                assert "out" in compose(command, settings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_has_no_dead_link_and_no_placeholder(page):
    assert not re.findall(r"^[A-Z_]{6,}$", page.read_text(), re.M)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.fixture
def downloads(drivegen, shared, recorded):
    """Stand-ins for what the pages tell a user to bring."""
    Path("openscene").symlink_to(shared / "openscene")
    shutil.copyfile(shared / "navsim/submission.pkl", "submission.pkl")
    tokens, logs = recorded["tokens"][:2].tolist(), sorted(set(recorded["log_names"][:2].tolist()))
    Path("navtest.yaml").write_text(yaml.safe_dump({"frame_interval": 1, "tokens": tokens, "log_names": logs}))
    header = "token,valid,no_at_fault_collisions,drivable_area_compliance,ego_progress,time_to_collision_within_bound"
    rows = [
        ",".join(map(str, [token, True, *row])) for token, row in zip(tokens, recorded["scores"][:2, 0], strict=True)
    ]
    Path("devkit.csv").write_text("\n".join([f"{header},comfort,driving_direction_compliance,score", *rows]))
    return lambda name: shutil.move(official_checkpoint(shared, "transfuser", Path()), name)


@pytest.mark.parametrize(("name", "blocks"), RUNNABLE.items())
def test_a_pages_first_commands_run(drivegen, downloads, name, blocks):
    commands = commands_of(ROOT / f"docs/{name}.md", blocks)
    assert commands
    for words in commands:
        if "checkpoint=transfuser_seed_0.ckpt" in words:
            downloads("transfuser_seed_0.ckpt")
        drivegen(*words, *(each for word in words for each in SMALLER.get(word, ())))
        (out,) = (word.removeprefix("out=") for word in words if word.startswith("out="))
        assert any(Path(out).glob("[!.]*"))
