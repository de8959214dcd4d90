"""`drivegen score`: the PDM score of a file of plans."""

from omegaconf import DictConfig

from drivegen.datamodules.folders import file_digest, output_folder
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.plans import load_plans_and_notes
from drivegen.evaluators.scoring import score_runs
from drivegen.evaluators.summary import SUMMARY
from drivegen.scripts.application import metric_of, path_of, settings_of


def run(config: DictConfig) -> None:
    plans, out = path_of(config.plans), path_of(config.out)
    scorer = PDMScorer(config.data, config.device, config.threads, metric_of(config))
    with output_folder(out, SUMMARY) as folder:
        runs, notes = load_plans_and_notes(plans)
        results = score_runs(scorer, runs, config.subset, plans, notes)
        results.save(folder, settings_of(config) | {"plans_digest": file_digest(plans)})
    results.show()
    print(f"Wrote {out}")
