# @package _global_
# NAVSIM's Table 2: 64 m of LiDAR in each direction, and targets of that range.
# Prepare the data with lidar.range_m=64
defaults:
  - navsim
  - _self_

model:
  shape:
    lidar_range_m: 64
    lidar_pixels: 512
