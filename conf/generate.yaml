defaults:
  - command
  - conditions: logged
  - _self_

data: ???  # a folder made by `drivegen prepare`, with clips
checkpoint: town_generator  # or a generator from `drivegen train`
videos: null  # in its place, a folder of clips named by token; or wrong_scene, which swaps the real ones about
steps: 4  # of the solver
guidance: 1.0  # classifier-free; 1 is none, and any other doubles the work
refine: true  # false leaves out the generator's refiner, if it has one
seed: 0
precision: auto  # bf16-mixed where the hardware has it, else 32-true; or 16-mixed
batch_size: 16  # on a GPU; a CPU takes a scene a core
ray: null  # auto or HOST:PORT spreads the work over that Ray cluster
