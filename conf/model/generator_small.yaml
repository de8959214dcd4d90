defaults:
  - generator
  - _self_

# Trains on two cores. The other settings are model=generator's.
vae: null
ema_decay: 0.995
optimizer: muon
learning_rate: 2e-3
schedule: cosine
shape:
  width: 192
  depth: 4
  heads: 4
  local_width: 96
  condition_width: 96
  condition_depth: 1
  condition_heads: 3
  boxes: 12
  segments: 384
  road_tokens: 8
