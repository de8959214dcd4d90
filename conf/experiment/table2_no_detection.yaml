# @package _global_
# NAVSIM's Table 2: no detection.
defaults:
  - navsim
  - _self_

model:
  presence_weight: 0
  box_weight: 0
