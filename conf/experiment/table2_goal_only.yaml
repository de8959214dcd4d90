# @package _global_
# NAVSIM's Table 2: the driving command is the only ego status.
defaults:
  - navsim
  - _self_

model:
  ego_status: [command]
