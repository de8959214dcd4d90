defaults:
  - logged
  - _self_

drop: [time]
