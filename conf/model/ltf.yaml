defaults:
  - transfuser
  - _self_

latent: true  # the other settings are model=transfuser's
