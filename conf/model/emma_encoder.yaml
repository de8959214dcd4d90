# Trains the vision encoder of model=emma_small, which is then given this run's checkpoint as model.encoder.
_target_: drivegen.models.planners.emma.encoder_training.EncoderTraining
base:  # as in model=emma_small
  channels: 32
  width: 128
  layers: 4
frames: 8  # drawn from each clip at each step
learning_rate: 4e-3
optimizer: muon
schedule: cosine
