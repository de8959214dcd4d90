# @package _global_
# The learned planners of NAVSIM's Table 1, three seeds each. Run it with -m.
defaults:
  - navsim
  - _self_

hydra:
  sweeper:
    params:
      model: ego_mlp,ltf,transfuser
      seed: 0,1,2
