defaults:
  - logged
  - _self_

drop: [weather]
