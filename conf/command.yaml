defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

out: outputs/${hydra:job.config_name}/${now:%Y-%m-%d_%H-%M-%S}  # a new or empty folder; a sweep's jobs get out/0, out/1, ...
device: cpu  # or cuda, cuda:N

hydra:
  # Commands record their own settings, and nothing is written before `out` is known to be free.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}/.sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
