defaults:
  - command
  - conditions: logged
  - _self_

data: ???  # a folder made by `drivegen prepare`, with clips
checkpoint: town_generator  # or a generator from `drivegen train`
steps: 4  # of the solver
guidance: 1.0  # classifier-free; 1 is none, and any other doubles the work
seed: 0
precision: 32-true  # bf16-mixed is quicker where the hardware has it
batch_size: 16  # on a GPU; a CPU takes a scene a core
