# @package _global_
# TransFuser for the town result in docs/training.md.
defaults:
  - town_ltf
  - override /model: transfuser_small
  - _self_

trainer:
  max_epochs: 4
