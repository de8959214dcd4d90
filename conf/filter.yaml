defaults:
  - command
  - metric: pdms
  - _self_

data: ???  # a folder made by `drivegen prepare`
trivial_above: 0.8  # a scene is dropped if constant velocity scores above this
flawed_below: 0.8  # or if the human scores below this
subset: false  # true also drops scenes that cannot be scored
threads: null  # for scoring on the CPU; null is one a core
