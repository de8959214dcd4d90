# @package _global_
# The tokenizer inside the shipped town_generator, sized for a GPU. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: tokenizer

model:
  crop_pixels: 128
datamodule:
  batch_size: 32
  preload: true
trainer:
  max_epochs: -1
  max_steps: 4000
  check_val_every_n_epoch: 100
  log_every_n_steps: 100
  precision: bf16-mixed
  gradient_clip_val: 1
