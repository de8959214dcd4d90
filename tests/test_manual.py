"""Every command of the manual composes. All run too, on fewer scenes and smaller models, but for those of NOT_RUN."""

import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import webdataset
import yaml
from hydra import compose, initialize_config_module

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.videos import webm_bytes
from drivegen.evaluators import PDMScorer
from tests.commands import run_command
from tests.models.official import official_checkpoint
from tests.support import TINY_SHAPE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/weights/*.md"))]
# By a word of the command, why it is only composed.
NOT_RUN = {
    "demo|repair|align|.*submitit_slurm|ray=auto|--config-dir|experiment=sun_and_weather": "has a test of its own",
    "model=emma|checkpoint=runs/emma/best.ckpt": "downloads its base",
    "experiment=(table1|sun_or_clock|town_(generator|refiner|tokenizer|probe))": "compiles, or trains for hours",
    "generator=runs/time.*|checkpoint=a,b|results=(table1|town)": "reads what those write",
}
TINY_GENERATOR = ["model.tokenizer.width=16", *(f"model.shape.{key}={size}" for key, size in TINY_SHAPE.items())]
ADDED = {
    "source=town": ["source.scenes=4", "source.scenes_per_log=2"],
    "prepare": ["workers=1"],
    "train": ["trainer.max_epochs=1", "datamodule.batch_size=2"],
    "show": ["scenes=1"],
    "evaluate": ["device=cpu"],
    "model=tokenizer": ["model.width=16"],
    "model=generator_small": TINY_GENERATOR,
    "model=generator_refined": ["model.refiner_width=4", *TINY_GENERATOR],
    "model=hydra_mdp_small": ["model.vocabulary_size=16"],
    "source.filter=splits/hard/filter.yaml": ["clips=false"],
    "source=av2": ["clip.frames=1", "view=null", "lidar=null"],
}
SMALLER = {
    "model=ltf": "model=ltf_small",
    "model=ltf,ego_mlp": "model=ltf_small,ego_mlp",
    "model=hydra_mdp": "model=hydra_mdp_small",
}


def commands_of(page):
    """Each one's words, as a shell hands them over."""
    found = re.findall(r"^```(?:bash|sh|text)\n(.*?)^```", page.read_text(), re.S | re.M)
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


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """For training, and of other drives."""
    folder, sizes = tmp_path_factory.mktemp("towns"), ("view.width=256", "view.height=64", "lidar.pixels_per_m=1")
    for seed in 5, 6:
        run_command(
            "prepare",
            "source=town",
            *ADDED["source=town"],
            *sizes,
            f"source.seed={seed}",
            "workers=1",
            f"out={folder}/{seed}",
        )
    return folder / "5", folder / "6"


@pytest.fixture
def downloads(drivegen, shared, recorded):
    """Stand-ins for the files that the pages tell a user to bring."""
    Path("openscene").symlink_to(shared / "openscene")
    Path("av2/sensor/val").mkdir(parents=True)
    Path("av2/sensor/val", (log := min(shared.glob("av2/sensor/*"))).name).symlink_to(log)
    Path("dashcam.mp4").write_bytes(webm_bytes(np.zeros((20, 32, 32, 3), np.uint8)))
    np.save("gtrs_8192.npy", np.load(shared / "vocabulary/gtrs_8192.npy")[:16])
    shutil.copyfile(shared / "navsim/submission.pkl", "submission.pkl")
    tokens, logs = recorded["tokens"][:2].tolist(), sorted(set(recorded["log_names"][:2].tolist()))
    Path("navtest.yaml").write_text(yaml.safe_dump({"frame_interval": 1, "tokens": tokens, "log_names": logs}))
    header = "token,valid,no_at_fault_collisions,drivable_area_compliance,ego_progress,time_to_collision_within_bound"
    rows = [
        ",".join(map(str, [token, True, *row])) for token, row in zip(tokens, recorded["scores"][:2, 0], strict=True)
    ]
    Path("devkit.csv").write_text("\n".join([f"{header},comfort,driving_direction_compliance,score", *rows]))


@pytest.fixture
def bring(drivegen, downloads, shared, openscene, towns):
    """Makes what a command reads and no earlier command of its page has written."""

    def make(page, key, name, words):
        if key in ("data", "val_data"):
            is_of_logs = "plans=submission.pkl" in words or "filter" in words
            shutil.copytree(openscene if is_of_logs else towns[key == "val_data"], name)
        elif key == "checkpoint" and name.endswith(".ckpt"):
            # One page is enough for the large one.
            shutil.move(
                official_checkpoint(shared, "transfuser" if page.stem == "navtest" else "ego_mlp", Path()), name
            )
        elif key == "videos":
            Path(name).mkdir(parents=True)
            for token in Dataset("data/town").tokens:
                Path(name, f"{token}.webm").write_bytes(webm_bytes(np.zeros((17, 32, 32, 3), np.uint8)))
        elif key == "results" and name in ("mine", "run0", "run1"):
            if not Path("two").exists():
                drivegen("prepare", "source.root=openscene", "source.filter=navtest.yaml", "clips=false", "out=two")
            drivegen("evaluate", "data=two", "model=human", f"out={name}")

    def run(page, words):
        for key, _, value in (word.partition("=") for word in words):
            for name in re.findall(r"[\w./]+", value):
                if not Path(name).exists():
                    make(page, key, name, words)

    return run


def runnable(page):
    skipped = re.compile("|".join(NOT_RUN))
    return [words for words in commands_of(page) if not any(map(skipped.fullmatch, words))]


def snippets_of(page):
    """One that starts with a file's name is run by tests/scripts/test_planners.py."""
    return re.findall(r"^```python\n(?!# )(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if runnable(page) or snippets_of(page)], ids=lambda page: page.stem
)
def test_a_pages_commands_and_snippets_run(drivegen, bring, page):
    for number, words in enumerate(runnable(page)):
        bring(page, words := [SMALLER.get(word, word) for word in words])
        out = next((word[4:] for word in words if word.startswith("out=")), None)
        if out is None and words[0] != "label":
            words.append(f"out={(out := number)}")
        drivegen(*words, *(each for word in words for each in ADDED.get(word, ())))
        assert out is None or any(Path(str(out)).glob("[!.]*"))
    paths = np.random.default_rng(0).normal(size=(2, 2, 10, 10, 2))
    names = {"plans": np.zeros((2, 10, 3)), "logged": np.ones((2, 10, 3)), "real": paths[0], "generated": paths[1]}
    names |= {"numpy": np, "glob": glob, "webdataset": webdataset, "PDMScorer": PDMScorer}
    for snippet in snippets_of(page):
        for name in re.findall(r'"(data/\w+)', snippet):
            bring(page, [f"data={name}"])
            names["tokens"] = Dataset(name).tokens[:2]
        exec(snippet.replace("batch_size=8", "batch_size=2"), names)
