# @package _global_
# The denoiser of the shipped town_generator. models/weights/town_generator.md has the whole recipe.
defaults:
  - override /model: generator_small

export: true
compile: true
model:
  tokenizer_checkpoint: runs/tokenizer/best.ckpt
  cache_latents: true
datamodule:
  batch_size: 8
trainer:
  max_epochs: 6
  precision: auto
  gradient_clip_val: 1
