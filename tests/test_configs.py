"""Every file under conf/, found by looking, composes and instantiates, with no download and no real weights."""

import inspect
import re
from pathlib import Path

import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import get_object
from omegaconf import OmegaConf

from drivegen.models.planners.transfuser.planner import TransFuser
from drivegen.scripts.application import build

CONF = Path(__file__).parents[1] / "conf"
HUB_REPOSITORY = r"[\w.-]+/[\w.-]+"
COMMANDS = {path.stem: path.read_text() for path in sorted(CONF.glob("*.yaml")) if path.stem != "command"}
FILES = sorted(path.relative_to(CONF).with_suffix("").as_posix() for path in CONF.glob("*/**/*.yaml"))


def composed(command, *overrides):
    """With the first choice for any group that has no default, unless an experiment chooses."""
    needed = re.findall(r"^  - (\w+): \?\?\?", COMMANDS[command], re.MULTILINE)
    chosen = {word.partition("=")[0] for word in overrides}
    if any(word.startswith("experiment=") for word in overrides):
        needed = []
    fillers = [f"{group}={min((CONF / group).glob('*.yaml')).stem}" for group in needed if group not in chosen]
    with initialize_config_module("drivegen.conf"):
        return compose(command, [*fillers, *overrides, "out=out"], return_hydra_config=True)


def jobs_of(name):
    """The configs that choosing this file leads to: one, or those of the sweep that it holds."""
    group, _, option = name.partition("/")
    takers = [command for command, text in COMMANDS.items() if re.search(rf"^  - (optional )?{group}:", text, re.M)]
    if not takers:
        return [composed("train", f"+{group}={option}")]
    # A file says so if it is for another command than the last that has its group.
    named = re.findall(r"For `drivegen (\w+)`", (CONF / f"{name}.yaml").read_text())
    command, choice = (named or takers)[-1], f"{group}={option}"
    config = composed(command, choice)
    swept = config.hydra.sweeper.get("params") or {}
    jobs = [composed(command, choice, f"{key}={value}") for key in swept for value in str(swept[key]).split(",")]
    return jobs or [config]


def parts_of(node):
    if OmegaConf.is_dict(node):
        yield from [node] * ("_target_" in node)
        for key in node:
            if key != "hydra" and not OmegaConf.is_missing(node, key):
                yield from parts_of(node[key])


def check_part(part):
    """Built without what it would fetch. If it needs that, a file or another part, only its keys are checked."""
    kind = get_object(part._target_)
    signature = inspect.signature(kind)
    signature.bind_partial(**{key: None for key in part if not key.startswith("_")})
    if OmegaConf.missing_keys(part):
        return
    fetched = {key: None for key in part if re.fullmatch(HUB_REPOSITORY, str(part[key]))}
    for name, each in signature.parameters.items():
        is_optional = each.default is not each.empty or each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if (name in fetched and each.default is not None) or not (name in part or is_optional):
            return
    if part.get("precision") == "auto":
        fetched["precision"] = "32-true"
    # Some constructors work with the values of tensors.
    with torch.device("cpu" if re.search("^lightning|emma|video_features", part._target_) else "meta"):
        assert isinstance(build(part, **fetched), kind)


@pytest.fixture(scope="module")
def checked():
    return set()


@pytest.mark.filterwarnings("ignore:.*(AMP with fp16 is not supported on CPU|tensorboardX)")
@pytest.mark.parametrize("name", [*COMMANDS, *FILES])
def test_a_config_composes_and_instantiates(name, checked, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a config used the network"))
    for config in [composed(name)] if name in COMMANDS else jobs_of(name):
        for part in parts_of(config):
            if repr(part) not in checked:
                check_part(part)
                checked.add(repr(part))


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("experiment/table2")])
def test_an_ablation_runs_on_the_data_that_its_comment_asks_for(name):
    (config,) = jobs_of(name)
    asked = re.findall(r"(?:view|lidar)\.\w+=\d+", (CONF / f"{name}.yaml").read_text())
    data, model = composed("prepare", *asked), config.model
    assert model != composed("train", "model=transfuser").model
    assert (model.field_of_view_deg, model.shape.view_width) == (data.view.field_of_view_deg, data.view.width)
    assert model.shape.lidar_range_m == data.lidar.range_m
    assert model.shape.lidar_pixels == 2 * data.lidar.range_m * data.lidar.pixels_per_m


def test_the_full_size_configs_are_the_official_models():
    for name, latent in ("transfuser", False), ("ltf", True):
        with torch.device("meta"):
            ours, official = build(composed("train", f"model={name}").model), TransFuser(latent)
        ours.ego_status = tuple(ours.ego_status)
        public = [key for key in vars(official) if not key.startswith("_")]
        assert {key: getattr(ours, key) for key in public} == {key: getattr(official, key) for key in public}
