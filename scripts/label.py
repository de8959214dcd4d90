"""`drivegen label`: a vocabulary's subscores on every scene."""

from omegaconf import DictConfig

from drivegen.evaluators.labels import write_labels
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.scoring import scorable_tokens
from drivegen.evaluators.vocabulary import cluster_vocabulary, load_vocabulary
from drivegen.scripts.application import metric_of, path_of


def run(config: DictConfig) -> None:
    # Ray runs a worker a core.
    threads = 1 if config.ray else config.threads
    scorer = PDMScorer(path_of(config.data), config.device, threads, metric_of(config))
    dataset, out, tokens = scorer.dataset, path_of(config.out), scorable_tokens(scorer, config.subset)
    if config.vocabulary is None:
        vocabulary = cluster_vocabulary((dataset[number] for number in range(len(dataset))), config.size)
    else:
        vocabulary = load_vocabulary(path_of(config.vocabulary))
    write_labels(scorer, vocabulary, tokens, out, config.ray)
    print(f"Scored {len(vocabulary)} plans by {scorer.metric} on {len(tokens)} of {len(dataset)} scenes")
    print(f"Wrote {out}")
