# @package _global_
# The tokenizer inside the shipped town_generator. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: tokenizer

datamodule:
  batch_size: 12
trainer:
  max_epochs: 8
  precision: auto
  gradient_clip_val: 1
