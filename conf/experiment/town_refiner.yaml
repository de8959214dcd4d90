# @package _global_
# The last of the runs that make the shipped town_generator. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: generator_refined

checkpoint: runs/generator/best.safetensors
export: true
model:
  critic: runs/critic/best.ckpt
datamodule:
  batch_size: 6
  val_share: 0
trainer:
  devices: 2
  max_epochs: 28
  check_val_every_n_epoch: 28
  log_every_n_steps: 50
  gradient_clip_val: 1
