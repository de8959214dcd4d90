defaults:
  - command
  - metric: pdms
  - _self_

data: ???  # a folder made by `drivegen prepare`
plans: ???  # an .npz with `tokens` and `plans`, or a NAVSIM submission.pkl
subset: false  # true scores only the scenes that have a plan
threads: null  # for scoring on the CPU; null is one a core
