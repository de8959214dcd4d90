# @package _global_
# The town result in docs/hydra_mdp.md. With model.teacher=null, this is the same network by imitation alone.
defaults:
  - override /model: hydra_mdp_small
  - _self_

datamodule:
  batch_size: 32
trainer:
  max_epochs: 6
  precision: auto
  gradient_clip_val: 10
