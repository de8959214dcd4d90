"""`drivegen demo`: `coeval` on fresh town scenes, with the shipped weights."""

from omegaconf import DictConfig

from drivegen.scripts.application import path_of, settings_of
from drivegen.scripts.coeval import coevaluate
from drivegen.scripts.planners import find_own_code
from drivegen.scripts.run_folder import study_folder
from drivegen.scripts.steps import steps_of

# The shipped weights were trained and checked on seeds below this.
FIRST_TOWN_SEED = 1000


def run(config: DictConfig) -> None:
    find_own_code()
    with study_folder(path_of(config.out), "demo", settings_of(config)):
        town = {"scenes": config.scenes, "scenes_per_log": 1, "seed": FIRST_TOWN_SEED + config.seed}
        if config.data is None:
            config.data = str(
                steps_of(config).run("prepare", "town", "source=town", source=town, view=None, lidar=None)
            )
        coevaluate(config)
