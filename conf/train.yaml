defaults:
  - command
  - model: ???
  - datamodule: default
  - evaluator: default
  - trainer: default
  - logger: csv
  - _self_
  - experiment: null

data: ???  # a folder made by `drivegen prepare`, or a mixture: {real: 1, generated: 0.5}
val_data: null  # null holds out datamodule.val_share of the drives of `data`
seed: 0
checkpoint: null  # weights to start from, ours or NAVSIM's
resume: true  # go on with an unfinished run of the same settings in `out`
checkpoint_steps: 1000  # last.ckpt is saved after each validation, and this often between
export: false  # true also writes best.safetensors: the best weights in half precision, to share
compile: false  # true runs the network through torch.compile
threads: null  # for scoring on the CPU; null is one a core
