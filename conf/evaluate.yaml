defaults:
  - command
  - model: null
  - evaluator: default
  - trainer: inference
  - logger: null
  - _self_
  - experiment: null

data: ???  # a folder made by `drivegen prepare`
checkpoint: null  # ours or NAVSIM's, in place of model= or as its weights; [a,b,c] for several seeds
subset: false  # true leaves out scenes that cannot be scored
submission: false  # true also writes submission.pkl, for which `team` must be filled in
team:
  team_name: null
  authors: null
  email: null
  institution: null
  country: null
samples: 0  # plans to draw a scene besides the planner's best one, for BPT; only some planners can
temperature: 1.0  # of those draws
seed: 0
batch_size: null  # null is 64, or on the CPU 4 a core for a planner with sensors
workers: 0  # loading processes
threads: null  # for scoring on the CPU; null is one a core
