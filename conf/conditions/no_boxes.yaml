defaults:
  - logged
  - _self_

drop: [boxes]
