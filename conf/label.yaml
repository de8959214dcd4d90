defaults:
  - command
  - metric: pdms
  - _self_

data: ???  # a folder made by `drivegen prepare`
vocabulary: null  # an .npy of plans at 2 or 10 Hz; null clusters the dataset's logged drives
size: 8192  # how many plans to cluster
out: ${data}/labels/${oc.select:metric.name,none}  # beside the dataset's own files, in place of the default below
subset: false  # true leaves out scenes that cannot be scored
threads: null  # for scoring on the CPU; null is one a core
ray: null  # auto or HOST:PORT spreads the work over that Ray cluster
