defaults:
  - emma
  - _self_

# Trains on a CPU, and needs no download. The other settings are model=emma's.
base:
  channels: 32  # of the vision encoder's first layers
  width: 128  # of the decoder
  layers: 4
encoder: null  # the checkpoint to take the vision encoder from: one of model=emma_encoder, or town_emma
feature_dropout: 0.1
learning_rate: 4e-3
optimizer: muon
