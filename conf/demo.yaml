defaults:
  - coeval
  - _self_

# The other settings are those of `drivegen coeval`.
scenes: 32
data: null  # null prepares that many scenes of the town, each on a street of its own
