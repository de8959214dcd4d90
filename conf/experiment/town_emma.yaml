# @package _global_
# The second of the two runs that make checkpoint=town_emma. Give the first one's best.ckpt as model.encoder.
defaults:
  - override /model: emma_small

export: true
trainer:
  max_epochs: 4
  check_val_every_n_epoch: 4
  precision: auto
