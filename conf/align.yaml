defaults:
  - command
  - logger: null
  - _self_

data: null  # a folder made by `drivegen prepare`; null prepares `scenes` of the town
scenes: 396
train_data: null  # for the learned planners, of other drives; null prepares another seed of the town
checkpoint: null  # planners of your own to add: one, or a list
closed_loop:  # as metric=cls
  duration_s: 15
  rate_hz: 10
  traffic: replayed
  shorten: false
sweep:  # other values, each tried with the rest as above; sweep=null skips them
  duration_s: [5, 10]  # those below the above
  rate_hz: [1, 2]
  horizon_s: [1, 2, 3]
  traffic: [reactive]
rule_based:  # each family is a model= and a grid of its settings; null leaves a family out
  constant:
    model: constant_velocity
    grid:
      acceleration_mps2: [-2, -1, -0.5, 0, 0.25, 0.5, 1]
  idm:
    model: idm
    grid:
      speed_limit_shares: [[0.4], [0.6], [0.8], [1.0], [1.2]]
      headway_s: [0.5, 1.5, 3]
  pdm_closed:
    model: pdm_closed
    grid:
      speed_limit_shares: [[0.25, 0.5], [0.25, 0.5, 0.75], [0.5, 1.0], [0.2, 0.4, 0.6, 0.8, 1.0], [0.4, 0.8, 1.2]]
      offsets_m: [[0], [0, -0.5], [0, -1, 1]]
learned:  # a small network on privileged state for each width and share of the data, kept after each of the steps
  with_status:
    reads_status: true
    width: [32, 64, 128]
    data_share: [0.01, 0.05, 0.25, 1]
    steps: [100, 300, 1000, 2000, 4000]
  without_status:
    reads_status: false
    width: [32, 64, 128]
    data_share: [0.02, 0.15, 1]
    steps: [100, 200, 500, 1000, 2000, 4000]
seed: 0
subset: false  # true leaves out scenes that cannot be scored
threads: null  # null is one a core
cache: null  # where prepared towns are kept, which several runs can share; null is <out>/steps
