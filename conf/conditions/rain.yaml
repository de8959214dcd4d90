defaults:
  - logged
  - _self_

weather: rain
