defaults:
  - command
  - model: ???
  - _self_

data: ???  # a folder made by `drivegen prepare`
subset: false  # true leaves out scenes that cannot be scored
threads: null  # for scoring on the CPU; null is one a core
