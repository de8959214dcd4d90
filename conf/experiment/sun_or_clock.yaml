# @package _global_
# For `drivegen train -m`: a generator that reads the sun's angles, and one that reads local time. See docs/coeval.md.
defaults:
  - town_generator
  - _self_

model:
  tokenizer_checkpoint: town_generator
hydra:
  sweeper:
    params:
      model.time: sun,clock
