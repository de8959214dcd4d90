defaults:
  - command
  - _self_

data: ???  # the clips to judge: a town dataset, real or generated
real: null  # the dataset that they were generated from, which has the true masks; null is `data`
checkpoint: town_probe  # or one from `drivegen train model=probe`
