defaults:
  - command
  - model: ltf_clip_small
  - logger: null
  - _self_

data: null  # scenes to train on, all of clear days; null prepares the town
tests:  # real scenes of other drives to score on; with data=null these are the town's too
  day: null
  rain: null
  night: null
town:
  train_scenes: 2048
  test_scenes: 512
  seed: 2000  # and the next, for the tests
generator: town_generator
generate:  # as in `drivegen generate`
  steps: 4
  guidance: 1.0
planner: null  # a checkpoint trained on clear days, in place of model=; null trains one
batch_size: 32
steps: 600  # of that training
tuning:
  steps: 1200  # of the fine-tuning, and of its control on real data alone
  learning_rate: 1e-3
  generated_share: 0.5  # of the scenes drawn, half in rain and half at night
  refine: false  # whether that video goes through the generator's refiner; the shipped one's teaches less
precision: auto  # bf16-mixed where the hardware has it, else 32-true
seed: 0
subset: false  # true leaves out scenes that cannot be scored
cache: null  # where finished steps are kept, which several runs can share; null is <out>/steps
