# @package _global_
# NAVSIM's Table 2: no bird's-eye segmentation.
defaults:
  - navsim
  - _self_

model:
  bev_weight: 0
