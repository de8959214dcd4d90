# @package _global_
# LTF for the town result in docs/training.md.
defaults:
  - override /model: ltf_small
  - _self_

datamodule:
  batch_size: 32
trainer:
  max_epochs: 6
  precision: auto
  gradient_clip_val: 10
