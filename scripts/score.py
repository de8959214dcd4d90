"""`drivegen score`: the PDM score of a file of plans."""

from omegaconf import DictConfig

from drivegen.datamodules.folders import output_folder
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.plans import load_plans
from drivegen.evaluators.results import SUMMARY, score_runs
from drivegen.scripts.application import path_of, settings_of


def run(config: DictConfig) -> None:
    plans, out = path_of(config.plans), path_of(config.out)
    scorer = PDMScorer(path_of(config.data), config.device, config.threads)
    with output_folder(out, SUMMARY) as folder:
        results = score_runs(scorer, load_plans(plans), config.subset, plans)
        results.save(folder, settings_of(config))
    results.show()
    print(f"Wrote {out}")
