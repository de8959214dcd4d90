defaults:
  - pdm_closed
  - _self_

# The Intelligent Driver Model along the centre line: model=pdm_closed with nothing to choose among.
offsets_m: [0]
speed_limit_shares: [1.0]
max_acceleration_mps2: 1.0
