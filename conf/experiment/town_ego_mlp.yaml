# @package _global_
# The blind baseline for the town result in docs/training.md.
defaults:
  - override /model: ego_mlp
  - _self_

model:
  learning_rate: 1e-3
  schedule: cosine
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 2
