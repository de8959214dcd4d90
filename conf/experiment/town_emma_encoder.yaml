# @package _global_
# The first of the two runs that make checkpoint=town_emma. docs/emma.md has the commands.
defaults:
  - override /model: emma_encoder

datamodule:
  batch_size: 16
trainer:
  max_epochs: 5
  precision: auto
