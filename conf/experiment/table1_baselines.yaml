# @package _global_
# For `drivegen evaluate`: the rows of NAVSIM's Table 1 that need no training.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: constant_velocity,human
