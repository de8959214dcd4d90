"""`drivegen label`: a vocabulary's subscores on every scene. Also hands a planner such labels for its training."""

from collections.abc import Collection, Sequence
from typing import Any

from omegaconf import DictConfig

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.evaluators.labels import Labels, write_labels
from drivegen.evaluators.pdms.scorer import PDMScorer
from drivegen.evaluators.results import scorable_tokens
from drivegen.evaluators.vocabulary import cluster_vocabulary, load_vocabulary
from drivegen.scripts.application import path_of
from drivegen.scripts.score import metric_of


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


def teach(model: Any, datasets: Sequence[Dataset], held_out: Collection[str], threads: int | None) -> None:
    """Give a Hydra-MDP the vocabulary and the teacher that its settings name. `held_out` tokens are not clustered."""
    from drivegen.evaluators.teachers import LiveTeacher, StoredTeacher

    if model.label_folders:
        labels = [Labels(folder) for folder in model.label_folders]
        if model.vocabulary_file is not None:
            raise InputError("model.labels brings its own vocabulary. Leave out model.vocabulary.")
        model.set_vocabulary(labels[0].vocabulary, labels[0].folder)
        model.teacher = model.teacher_name and StoredTeacher(labels, datasets, model.teacher_name)
        return
    model.teacher = model.teacher_name and LiveTeacher(datasets, model.teacher_name, threads)
    if model.vocabulary_file is not None:
        model.set_vocabulary(load_vocabulary(path_of(model.vocabulary_file)), model.vocabulary_file)
    elif not model.has_vocabulary:
        scenes = (each[row] for each in datasets for row, token in enumerate(each.tokens) if token not in held_out)
        clustered = cluster_vocabulary(scenes, len(model.vocabulary), model.poses, "model.vocabulary_size")
        model.set_vocabulary(clustered, datasets[0].folder)
