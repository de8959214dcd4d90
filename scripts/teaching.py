"""Hands a planner that learns from the scorer its vocabulary and its labels."""

from collections.abc import Collection, Sequence
from typing import Any

from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.evaluators.labels import Labels
from drivegen.evaluators.vocabulary import cluster_vocabulary, load_vocabulary
from drivegen.scripts.application import path_of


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
