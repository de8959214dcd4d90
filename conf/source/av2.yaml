_target_: drivegen.datamodules.sources.av2.Argoverse2
root: ???  # Argoverse 2: the folder that holds sensor/, sensor/ itself, a split, or one log
split: null  # train, val or test; null is every log under root
