defaults:
  - logged
  - _self_

drop: [map]
