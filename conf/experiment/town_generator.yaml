# @package _global_
# The shipped town_generator, sized for a GPU. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: generator_small

export: true
compile: true
checkpoint_steps: 2000
model:
  tokenizer_checkpoint: runs/tokenizer/best.ckpt
  cache_latents: true
  learning_rate: 1.5e-3
datamodule:
  batch_size: 64
  preload: true
trainer:
  max_epochs: -1
  max_steps: 8000
  check_val_every_n_epoch: 100
  log_every_n_steps: 100
  precision: bf16-mixed
  gradient_clip_val: 1
