# @package _global_
# The last of the runs that make town_generator. Give the one before as checkpoint=.
defaults:
  - town_generator
  - _self_

model:
  trains: refiner
  ema_decay: 0
  learning_rate: 3e-3
datamodule:
  batch_size: 4
trainer:
  max_epochs: 5
