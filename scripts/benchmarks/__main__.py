"""Reruns the figures in the docs: every timing, beside its peer if that is given, and then the results on the town."""

import shlex
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from drivegen.scripts.benchmarks.timing import COMMAND, command_seconds, parser_with_peer, report, seconds

TOWN = "prepare source=town view.width=256 view.height=64 lidar.pixels_per_m=1"
# A word in braces is a path of this run. With a * it stands for all that match, as a sweep.
RESULTS = {
    "demo": ["demo out=demo"],
    "coeval": [
        "coeval data=test out=coeval",
        "probe data=test out=probe/real",
        *(
            f"probe data={{coeval/steps/video-{name}-*}} real=test out=probe/{name}"
            for name in ("matched", "no_boxes", "rain", "night")
        ),
    ],
    "looks": [
        "prepare source=town source.seed=1 source.scenes=384 view=null lidar=null out=looks/own",
        "prepare source=town source.seed=1 source.scenes=384 source.looks_seed=77 view=null lidar=null out=looks/other",
        "evaluate data=looks/own checkpoint=town_emma samples=10 seed=1 out=looks/real",
        "evaluate data=looks/other checkpoint=town_emma samples=10 seed=2 evaluator=bpt out=looks/result "
        "evaluator.metrics.bpt.reference=looks/real/plans.npz",
    ],
    "repair": [
        "repair cache=steps out=repair",
        "repair tuning.steps=400 cache=steps out=repair_short",
        "repair tuning.steps=400 tuning.refine=true generate.steps=2 cache=steps out=repair_refined",
    ],
    "argoverse": [
        "prepare source=av2 source.root=shared/av2 clips=false out=av2",
        "evaluate -m data=av2 model=human,pdm_closed,constant_velocity out=argoverse",
    ],
    "expert": [
        "prepare source=town source.scenes=128 source.scenes_per_log=4 clips=false out=expert/town",
        "evaluate data=expert/town model=human metric=cls out=expert/on_town",
        "evaluate data=openscene model=human metric=cls metric.shorten=true out=expert/on_logs",
    ],
    "align": ["align out=align"],
    "planners": [
        f"{TOWN} source.seed=0 source.scenes=5120 out=train",
        f"{TOWN} source.seed=1 source.scenes=192 out=val",
        "train -m experiment=town_ego_mlp,town_ltf,town_transfuser,town_hydra_mdp data=train val_data=val out=runs/all",
        "train experiment=town_hydra_mdp model.teacher=null data=train val_data=val out=runs/imitation/0",
        "evaluate -m data=test checkpoint=town_emma,{runs/*/*/best.ckpt} out=scores/learned",
        "evaluate -m data=test model=constant_velocity,human out=scores/baselines",
        "compare results=scores baseline=ego_mlp out=table",
    ],
}


def run_result(line: str, device: str, folder: Path) -> None:
    before, _, rest = line.partition("{")
    pattern, _, after = rest.partition("}")
    matches = sorted(str(path.relative_to(folder)) for path in folder.glob(pattern)) if pattern else []
    print(f"$ drivegen {line}", flush=True)
    words = shlex.split(before + ",".join(matches) + after)
    report(
        "  took", seconds(lambda: subprocess.run([*COMMAND, *words, f"device={device}"], cwd=folder, check=True)), "s"
    )


def main() -> None:
    parser = parser_with_peer(__doc__)
    parser.add_argument("--devkit-v2-path", default="", help="the PYTHONPATH under which that Python runs NAVSIM v2.2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="a new folder to keep the datasets and results in")
    parser.add_argument("--only", nargs="+", help="some of the names that it prints")
    options = parser.parse_args()
    data, device = options.data.absolute(), ["--device", options.device]

    def peer(path: str) -> list[object]:
        return ["--devkit-python", options.devkit_python, "--devkit-path", path] if options.devkit_python else []

    if options.out and options.out.exists():
        parser.error(f"{options.out} exists. Give a new folder.")
    with nullcontext(options.out) if options.out else tempfile.TemporaryDirectory() as name:
        (folder := Path(name).absolute()).mkdir(parents=True, exist_ok=True)
        (folder / "shared").symlink_to(data)
        timings: dict[str, list[object]] = {
            **{each: [data, *peer(options.devkit_path)] for each in ("pdms", "closed_loop", "transfuser")},
            "epdms": [data, *(peer(options.devkit_v2_path) if options.devkit_v2_path else [])],
            "bpt": [*device],
            "clips": [],
            "generator": [*device, "--full"],
            "emma": [folder / "test", *device],
            "hydra_mdp": [folder / "test"],
            "scale": [data],
            "commands": [*device],
            "overfit": [data / "drives/argoverse1-pittsburgh", *device],
            "smolvlm": [*device],
        }
        if options.device != "cpu":
            timings["cuda"] = [folder / "openscene", data / "vocabulary/gtrs_8192.npy", *device]
        if unknown := set(options.only or ()) - {*timings, *RESULTS}:
            parser.error(f"there is no {min(unknown)}. Give some of {', '.join([*timings, *RESULTS])}.")
        chosen = options.only or [*timings, *RESULTS]
        if {"cuda", "expert"}.intersection(chosen):
            command_seconds("prepare", f"source.root={data}/openscene", "clips=false", f"out={folder}/openscene")
        if {"emma", "hydra_mdp", "coeval", "planners"}.intersection(chosen):
            command_seconds(*TOWN.split(), "source.seed=2", "source.scenes=512", f"out={folder}/test")
        for each in chosen:
            print(f"\n# {each}", flush=True)
            if each in timings:
                module = f"drivegen.scripts.benchmarks.{each}"
                subprocess.run([sys.executable, "-P", "-m", module, *map(str, timings[each])], check=True)
            for line in RESULTS.get(each, ()):
                run_result(line, options.device, folder)


if __name__ == "__main__":
    main()
