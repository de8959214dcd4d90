defaults:
  - transfuser_small
  - _self_

latent: true  # the other settings are model=transfuser_small's
