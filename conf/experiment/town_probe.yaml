# @package _global_
# The shipped town_probe. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: probe

export: true
datamodule:
  batch_size: 12
trainer:
  max_epochs: 4
  precision: auto
  gradient_clip_val: 1
