# @package _global_
# How NAVSIM trains its TransFuser. The tables' experiments build on this.
defaults:
  - override /model: transfuser
  - _self_

datamodule:
  batch_size: 64
  workers: 4
trainer:
  max_epochs: 100
  precision: 16-mixed
