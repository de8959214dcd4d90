# @package _global_
# For `drivegen evaluate`: the rows of NAVSIM's Table 1 that need no training. Run it with -m.
hydra:
  sweeper:
    params:
      model: constant_velocity,human
