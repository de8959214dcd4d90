defaults:
  - logged
  - _self_

hour: 0
sun_elevation_deg: -30
