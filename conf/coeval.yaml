defaults:
  - command
  - model: null
  - features: null
  - logger: null
  - _self_
  - experiment: null

data: ???  # a folder made by `drivegen prepare`, with clips
generator: town_generator  # a checkpoint
planner: town_emma  # a checkpoint; for a planner of your own, give model=, and planner=null if it has no weights
variants: null  # null is all: real, wrong_scene, matched, no_boxes, no_map, no_weather, no_time, rain, night, and on the town true_rain, true_night
videos: null  # a folder of another generator's clips named by token, or a list of folders; each gets a row
sweep:  # a further variant for each pair of these lists
  sun_elevation_deg: null
  weather: null
samples: 10  # plans a set, for BPT; 0 for a planner that cannot sample
temperature: 1.0
bpt:
  permutations: 1000
  statistic: chamfer  # or energy
generate:  # as in `drivegen generate`
  steps: 4
  guidance: 1.0
  precision: auto
fvd: true  # on the features of features=, which by default are the probe's for rendered video and otherwise I3D's
seed: 0
subset: false  # true leaves out scenes that cannot be scored
cache: null  # where finished steps are kept, which several runs can share; null is <out>/steps
