defaults:
  - generator_small
  - _self_

# Adds a refiner to the generator given as checkpoint=, and trains that alone. The other settings must be that generator's.
_target_: drivegen.models.generator.refined.RefinedGenerator
refiner_width: 32
critic: null  # a checkpoint of model=emma_encoder, whose reading of refined frames must match that of the real ones
ema_decay: 0
learning_rate: 3e-3
